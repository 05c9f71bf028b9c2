"""The App's memory of an issue: a hidden first line in its one comment."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from typing import Any, NamedTuple

from bot.github.model import Comment
from bot.model.diagnosis import Verdict

MAX_BODY = 65_536  # GitHub's
# Any version is ours, so that a rollback does not answer twice.
_MARKER = re.compile(r"<!-- inplace-doctor:v\d+ (.*) -->\r?(?:\n|$)")
_PARTS = ("check", "help", "trouble")
_PART = re.compile(rf"<!-- inplace-doctor:({'|'.join(_PARTS)}) -->")  # echoed text never holds "<!--"
_NO_ROOM = "The reply to the last command does not fit in this comment. `inplace-doctor explain` checks a line too."


class Notice(StrEnum):
    """A last paragraph that answers a command without touching the answer above it."""

    OFF = "inplace-doctor is off on this issue. Whoever turned it off, or a collaborator, can resume with `/diagnose`."
    TOO_OFTEN = "`/diagnose` was used too often here. It works again within an hour."
    FIX_NEEDS_WRITE = "`/diagnose fix` is for people with write permission on this repository."
    NOT_FOR_OTHERS = "`/diagnose wrong` and `/diagnose undo` are for the issue's author and for collaborators."
    NO_LINE = "`/diagnose wrong` changed nothing, because no line was blamed."
    NO_SUCH_SUSPECT = "`/diagnose wrong` changed nothing, because no suspect has that number."
    TOO_MANY_WITHDRAWN = "`/diagnose wrong` changed nothing, because no more lines can be withdrawn on this issue."
    NOTHING_TO_UNDO = "`/diagnose undo` changed nothing, because no line is withdrawn."
    UNDO_OUTRANKED = "`/diagnose undo` changed nothing, because only a collaborator can undo a collaborator's `wrong`."


class Blame(NamedTuple):
    """A line that the answer names."""

    line_id: str
    cause: str
    verdict: str


class Withdrawal(NamedTuple):
    line_id: str
    cause: str
    verdict: str  # of the answer that blamed it
    by: str  # "author" or "collaborator"
    command: int  # the comment's ID


class Label(StrEnum):
    """Where a label for the answer's verdict stands."""

    DUE = "due"
    ADDED = "added"  # by us; if it is missing now, a maintainer wants it so
    FOUND = "found"  # it was there already, and is not ours to remove
    REFUSED = "refused"
    STALE = "stale"  # ours, and due to be removed


@dataclass(frozen=True)
class State:
    off: str = ""  # who stopped us: "author" or "collaborator"
    last_command: int = 0  # the ID of the newest comment whose command was carried out
    runs: tuple[tuple[int, int], ...] = ()  # (user ID, time) of recent commands that asked for a diagnosis
    evidence: str = ""  # a hash of the posts that were answered
    commit: str = ""  # the commit that the answer links to
    cause: str = ""  # the hash that names the fix's branch
    asides: tuple[tuple[int, int], ...] = ()  # as `runs`, of the other commands
    blamed: tuple[Blame, ...] = ()  # in the answer's order
    withdrawn: tuple[Withdrawal, ...] = ()  # oldest first
    labels: tuple[tuple[str, Label], ...] = ()

    @property
    def withdrawn_ids(self) -> frozenset[str]:
        return frozenset(one.line_id for one in self.withdrawn)


@dataclass(frozen=True)
class Marked:
    """Our comment, taken apart."""

    state: State
    answer: str = ""
    notice: Notice | None = None
    check: str = ""  # the reply to `/diagnose PATH:LINE`
    help: str = ""
    trouble: str = ""  # with the labels

    @property
    def body(self) -> str:
        known = {name: value for name, value in asdict(self.state).items() if value}
        stored = json.dumps(known, separators=(",", ":"), ensure_ascii=False)
        stored = stored.replace("<", "\\u003c").replace(">", "\\u003e")  # a label must not end the marker
        parts = (f"<!-- inplace-doctor:{name} -->\n\n{text}" for name in _PARTS if (text := getattr(self, name)))
        return "\n\n".join(filter(None, (f"<!-- inplace-doctor:v1 {stored} -->", self.answer, *parts, self.notice)))

    def fitted(self) -> Marked:
        """The answer never gives way to a reply."""
        shorter = replace(self, check=self.check and _NO_ROOM)
        return next((one for one in (self, shorter) if len(one.body) <= MAX_BODY), replace(shorter, help=""))


def read_marked(comment: Comment, login: str) -> Marked | None:
    """None unless we wrote the comment. Anyone can paste a marker, and other workflows share the Action's login."""
    match = _MARKER.match(comment.body)
    if match is None or comment.author.login.lower() != login.lower():
        return None
    text = comment.body[match.end() :].strip()
    notice = next((notice for notice in Notice if text.endswith(notice)), None)
    answer, *rest = map(str.strip, _PART.split(text.removesuffix(notice or "")))
    return Marked(_read_state(match[1]), answer, notice, **dict(zip(rest[::2], rest[1::2], strict=True)))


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
    blamed = (Blame(*row) for row in _rows(data.get("blamed"), str, str, str))
    withdrawn = (Withdrawal(*row) for row in _rows(data.get("withdrawn"), str, str, str, str, int))
    labels = _rows(data.get("labels"), str, str)
    return State(
        **values,
        runs=tuple(_rows(data.get("runs"), int, int)),
        asides=tuple(_rows(data.get("asides"), int, int)),
        blamed=tuple(filter(_makes_sense, blamed)),
        withdrawn=tuple(filter(_makes_sense, withdrawn)),
        labels=tuple((name, Label(status)) for name, status in labels if status in list(Label) and name.strip(". ")),
    )


def _rows(stored: object, *types: type) -> Iterator[Any]:
    for row in stored if isinstance(stored, list) else ():
        if isinstance(row, list) and tuple(map(type, row)) == types and all(str(cell).isprintable() for cell in row):
            yield tuple(row)


def _makes_sense(line: Blame | Withdrawal) -> bool:
    return line.line_id.isalnum() and line.cause.isalnum() and line.verdict in list(Verdict)
