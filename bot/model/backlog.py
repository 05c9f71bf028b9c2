"""A repository's existing reports, and the causes that they share."""

from __future__ import annotations

from dataclasses import dataclass

from bot.model.diagnosis import Diagnosis, Finding, Verdict

SETTLED = (Verdict.LOCATED, Verdict.IN_REPORT, Verdict.ALREADY_FIXED)


@dataclass(frozen=True)
class Entry:
    """One issue that reports an error."""

    number: int
    diagnosis: Diagnosis
    commit: str = ""  # the one that the findings' places refer to
    held: str | None = None  # why it must not be answered, in our own words

    @property
    def is_to_answer(self) -> bool:
        return self.diagnosis.verdict in SETTLED and self.held is None


@dataclass(frozen=True)
class Cause:
    id: str
    entries: tuple[Entry, ...]  # the first has the best patch

    @property
    def diagnosis(self) -> Diagnosis:
        return self.entries[0].diagnosis

    @property
    def finding(self) -> Finding:
        return self.diagnosis.findings[0]

    @property
    def numbers(self) -> list[int]:
        return sorted(entry.number for entry in self.entries)


@dataclass(frozen=True)
class Posted:
    """What became of one answer."""

    status: str  # as a job ends: "posted", "updated", "unchanged", "silent" or "gone"
    reason: str = ""
    pull_request: int | None = None


@dataclass(frozen=True)
class Backlog:
    repository: str
    url: str
    commit: str | None  # None in an empty repository
    issues_read: int
    entries: tuple[Entry, ...]
    causes: tuple[Cause, ...]  # those that are still there first, then by how many issues they explain
    limits: tuple[str, ...] = ()
