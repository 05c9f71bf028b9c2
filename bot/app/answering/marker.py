"""The App's memory of an issue: a hidden first line in its one comment."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import Any

from bot.github.model import Comment

# Any version is ours, so that a rollback does not answer twice.
_MARKER = re.compile(r"<!-- inplace-doctor:v\d+ (.*) -->\r?(?:\n|$)")


class Notice(StrEnum):
    """A last paragraph that answers a command without touching the answer above it."""

    OFF = "inplace-doctor is off on this issue. Whoever turned it off, or a collaborator, can resume with `/diagnose`."
    TOO_OFTEN = "`/diagnose` was used too often here. It works again within an hour."
    FIX_NEEDS_WRITE = "`/diagnose fix` is for people with write permission on this repository."


@dataclass(frozen=True)
class State:
    off: str = ""  # who stopped us: "author" or "collaborator"
    last_command: int = 0  # the ID of the newest comment whose command was carried out
    runs: tuple[tuple[int, int], ...] = ()  # (user ID, time) of recent commands
    evidence: str = ""  # a hash of the posts that were answered
    commit: str = ""  # the commit that the answer links to
    cause: str = ""  # the hash that names the fix's branch


@dataclass(frozen=True)
class Marked:
    """Our comment, taken apart."""

    state: State
    answer: str = ""
    notice: Notice | None = None

    @property
    def body(self) -> str:
        known = {name: value for name, value in asdict(self.state).items() if value}
        marker = f"<!-- inplace-doctor:v1 {json.dumps(known, separators=(',', ':'))} -->"
        return "\n\n".join(filter(None, (marker, self.answer, self.notice)))


def read_marked(comment: Comment, login: str) -> Marked | None:
    """None unless we wrote the comment. Anyone can paste a marker, and other workflows share the Action's login."""
    match = _MARKER.match(comment.body)
    if match is None or comment.author.login.lower() != login.lower():
        return None
    text = comment.body[match.end() :].strip()
    notice = next((notice for notice in Notice if text.endswith(notice)), None)
    return Marked(_read_state(match[1]), text.removesuffix(notice or "").rstrip(), notice)


def _read_state(text: str) -> State:
    """Maintainers can edit our comment, so a field that makes no sense gets its default."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        return State()
    values: dict[str, Any] = {
        field.name: value
        for field in fields(State)
        if type(value := data.get(field.name)) is type(field.default) and str(value).isalnum()
    }
    runs = data["runs"] if isinstance(data.get("runs"), list) else []
    values["runs"] = tuple(tuple(run) for run in runs if isinstance(run, list) and list(map(type, run)) == [int, int])
    return State(**values)
