"""Signed events, and the log of their deliveries."""

import hmac
import json
import time
import uuid
from dataclasses import dataclass, field

from tests.standin.shapes import timestamp
from tests.standin.state import Comment, next_id


@dataclass
class Event:
    name: str
    payload: dict
    secret: str
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def body(self):
        return json.dumps(self.payload, ensure_ascii=False).encode()

    @property
    def headers(self):
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/stand-in",
            "X-GitHub-Event": self.name,
            "X-GitHub-Delivery": self.guid,
            "X-Hub-Signature-256": "sha256=" + hmac.new(self.secret.encode(), self.body, "sha256").hexdigest(),
        }


@dataclass
class Delivery:
    event: Event
    status_code: int  # 0: no HTTP reply
    duration: float
    redelivery: bool
    id: int = field(default_factory=next_id)
    delivered_at: float = field(default_factory=time.time)

    @property
    def ok(self):
        return 200 <= self.status_code < 300

    def to_json(self):
        payload = self.event.payload
        return {
            "id": self.id,
            "guid": self.event.guid,
            "delivered_at": timestamp(self.delivered_at),
            "redelivery": self.redelivery,
            "duration": self.duration,
            "status": "OK" if self.ok else f"Invalid HTTP Response: {self.status_code}",
            "status_code": self.status_code,
            "event": self.event.name,
            "action": payload.get("action"),
            "installation_id": payload.get("installation", {}).get("id"),
            "repository_id": payload.get("repository", {}).get("id"),
        }


def build_event(shapes, secret, subject, action, sender, installed):
    is_comment = isinstance(subject, Comment)
    issue = subject.issue if is_comment else subject
    payload = {
        "action": action or ("created" if is_comment else "opened"),
        "issue": shapes.issue(issue),
        "repository": shapes.repository(issue.repo),
        "sender": shapes.user(sender or subject.author or "ghost"),
    }
    if is_comment:
        payload["comment"] = shapes.comment(subject)
    if action == "edited":
        payload["changes"] = {"body": {"from": ""}}
    if installed and issue.repo.installation:
        payload["installation"] = {"id": issue.repo.installation.id, "node_id": "I_0"}
    return Event("issue_comment" if is_comment else "issues", payload, secret)
