"""The parts of GitHub's replies that we use."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

MAX_ARCHIVE_BYTES = 2 * 1024**3

Access = Literal["write", "collaborator", "none"]  # "collaborator" has a role in the repository, but cannot push


@dataclass(frozen=True)
class User:
    id: int
    login: str
    is_bot: bool

    @classmethod
    def from_json(cls, data: dict[str, Any] | None) -> User:
        if data is None:  # a deleted account
            return cls(0, "ghost", is_bot=False)
        return cls(data["id"], data["login"], data.get("type") == "Bot")


@dataclass(frozen=True)
class Issue:
    number: int
    author: User
    title: str = field(repr=False)
    body: str = field(repr=False)
    is_open: bool
    is_locked: bool
    is_pull_request: bool
    labels: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Issue:
        return cls(
            number=data["number"],
            author=User.from_json(data.get("user")),
            title=data["title"],
            body=data.get("body") or "",
            is_open=data["state"] == "open",
            is_locked=data["locked"],
            is_pull_request=data.get("pull_request") is not None,
            labels=tuple(label if isinstance(label, str) else label["name"] for label in data.get("labels", ())),
        )


@dataclass(frozen=True)
class Comment:
    id: int
    issue_number: int
    author: User
    body: str = field(repr=False)
    created_at: int  # seconds since the epoch

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Comment:
        return cls(
            id=data["id"],
            issue_number=int(data["issue_url"].rpartition("/")[2]),
            author=User.from_json(data.get("user")),
            body=data.get("body") or "",
            created_at=int(datetime.fromisoformat(data["created_at"]).timestamp()),
        )


@dataclass(frozen=True)
class PullRequest:
    number: int
    state: Literal["open", "closed", "merged"]
    is_draft: bool
    body: str = field(repr=False)
    labels: tuple[str, ...]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> PullRequest:
        return cls(
            number=data["number"],
            state="merged" if data.get("merged_at") else data["state"],
            is_draft=bool(data.get("draft")),
            body=data.get("body") or "",
            labels=tuple(label["name"] for label in data["labels"]),
        )


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    message: str
    author: str  # a name, as git has it
    committer: str


@dataclass(frozen=True)
class TreeEntry:
    path: str
    mode: str
    sha: str
