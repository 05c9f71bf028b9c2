"""Decides which webhooks deserve a job. It runs before the acknowledgement, so it is quick and calls nobody."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from bot.app.answering.marker import is_marked
from bot.github.reference import FULL_NAME
from bot.report import mentions_error

_ACTIONS = {"issues": ("opened", "edited", "reopened"), "issue_comment": ("created", "edited")}


@dataclass(frozen=True)
class Job:
    """Where to look. What is there is read when the job runs, as events come late and out of order."""

    repository_id: int
    repository: str  # owner/name when the event was sent
    issue: int
    installation_id: int | None = None  # None in a workflow's event
    comment_id: int | None = None  # None: the event was about the issue itself

    @property
    def partition_key(self) -> str:
        return f"{self.repository_id}:{self.issue}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Job:
        """Skips unknown keys, so that a job stored by a newer version still runs."""
        return cls(**{field.name: data[field.name] for field in fields(cls) if field.name in data})


def job_for(event_name: str, payload: Mapping[str, Any]) -> Job | None:
    """None for an event that needs no answer, and for one that is not shaped like GitHub's."""
    issue = _member(payload, "issue")
    if not issue or payload.get("action") not in _ACTIONS.get(event_name, ()):
        return None
    if issue.get("pull_request") is not None or _is_bot(_member(payload, "sender")):
        return None

    comment_id = None
    if event_name == "issue_comment":
        comment = _member(payload, "comment")
        comment_id, body = _id(comment, "id"), _text(comment, "body")
        # An answer that was posted with a person's token is no bot's, and must not draw a second one.
        if comment_id is None or _is_bot(_member(comment, "user")) or is_marked(body):
            return None
        if not (may_hold_command(body) or holds_trace(body) or mentions_error(body)):
            return None
    else:
        if payload["action"] == "edited" and not {"title", "body"} & _member(payload, "changes").keys():
            return None
        if not (mentions_error(_text(issue, "title")) or mentions_error(_text(issue, "body"))):
            return None

    repository = _member(payload, "repository")
    repository_id, name, number = _id(repository, "id"), _text(repository, "full_name"), _id(issue, "number")
    if repository_id is None or number is None or not re.fullmatch(FULL_NAME, name):
        return None
    return Job(repository_id, name, number, _id(_member(payload, "installation"), "id"), comment_id)


def may_hold_command(text: str) -> bool:
    return "/diagnose" in text.lower()


def holds_trace(text: str) -> bool:
    """Whether a block from `inplace-doctor trace` may be in the text. It is read in the sandbox."""
    return "inplace-doctor trace" in text


def _member(data: object, key: str) -> Mapping[str, Any]:
    value = data.get(key) if isinstance(data, Mapping) else None
    return value if isinstance(value, Mapping) else {}


def _text(data: Mapping[str, Any], key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""


def _id(data: Mapping[str, Any], key: str) -> int | None:
    value = data.get(key)
    return value if type(value) is int and value > 0 else None


def _is_bot(user: Mapping[str, Any]) -> bool:
    return user.get("type") == "Bot"
