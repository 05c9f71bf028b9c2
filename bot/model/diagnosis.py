"""The answer to a report, as plain data that can cross a process boundary."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from bot.model.kinds import Error, Strategy
from bot.model.outcomes import Coverage, Ruling
from bot.model.packages import Package
from bot.model.report import Report


class Verdict(StrEnum):
    LOCATED = "located"
    SUSPECTS = "suspects"
    IN_REPORT = "in-report"
    ALREADY_FIXED = "already-fixed"
    UNLOCATED = "unlocated"
    NOT_DETECTED = "not-detected"


SETTLED = (Verdict.LOCATED, Verdict.IN_REPORT, Verdict.ALREADY_FIXED)


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    end_line: int
    function: str  # "Block.forward", or "<module>"
    code: str  # the lines from `line` to `end_line`: repository text, so never trusted
    before: tuple[str, ...] = ()  # up to two lines on each side, for code frames
    after: tuple[str, ...] = ()
    cell: tuple[int, int] | None = None  # in a notebook: which code cell, and which line of it

    @property
    def position(self) -> str:
        """What follows the path, for people to read."""
        return f", code cell {self.cell[0]}, line {self.cell[1]}" if self.cell else f":{self.line}"


@dataclass(frozen=True)
class FileChange:
    path: str
    before: bytes
    after: bytes


@dataclass(frozen=True)
class Fix:
    safety: Literal["safe", "review"]
    strategy: Strategy
    summary: str  # one imperative sentence in our own words, without repository or issue text
    caveats: tuple[str, ...]  # for "review": exactly what changes, or which guess it rests on; our own words too
    diff: str  # bytes that are not UTF-8 are surrogate escapes
    changes: tuple[FileChange, ...]


@dataclass(frozen=True)
class Dependency:
    """The installed package that a write is in. The finding's `fix` is then a way round it in the calling code."""

    package: Package
    path: str  # of the write's file, from the folder that the package is imported from
    called_at: Place | None  # the repository's last line on the way to the write
    upstream: Fix | None = None  # for the package's maintainers: a diff against `path`, and no `changes` to apply
    no_upstream_reason: str | None = None  # in our own words


@dataclass(frozen=True)
class Replay:
    status: Literal["confirmed", "contradicted", "not-applicable"]
    detail: str  # one sentence
    torch: str | None = None  # the version that ran it


@dataclass(frozen=True)
class Facts:
    """What a rule's explanation is filled with. Every string is ours, never the repository's or the issue's."""

    saver: str | None = None  # "relu", "linear"
    saved: str | None = None  # "output", "input", "weight", "buffer", "index"
    writer: str | None = None  # "+=", "dropout", "unsqueeze_", "item assignment", "step()"
    torch: tuple[int, int] | None = None  # the reporter's version, stated or inferred


@dataclass(frozen=True)
class Finding:
    rule: str
    write: Place
    saved_at: Place | None  # None only for an error that involves no save
    facts: Facts
    origin: Place | None = None
    backward_at: Place | None = None
    via: tuple[Place, ...] = ()  # the calls and views between save and write
    also: tuple[Place, ...] = ()  # further writes that the same run would trip on
    twins: tuple[Place, ...] = ()  # the same fault in code that this run does not reach
    clues: tuple[str, ...] = ()  # what matched, in our own words
    guesses: tuple[str, ...] = ()  # what was assumed, in our own words
    fix: Fix | None = None
    no_fix_reason: str | None = None  # why no diff is offered, in our own words
    replay: Replay | None = None
    traced_only: bool = False  # it rests on a pasted trace block alone
    error: Error = Error.OVERWRITTEN_SAVE
    needs: tuple[str, ...] = ()  # for a latent write: those of the guesses that are up to the caller
    save_is_callers: bool = False  # `saved_at` is only where the function that is handed the tensor begins
    against: tuple[str, ...] = ()  # what in the report contradicts it, in our own words
    if_called: str | None = None  # the reporter's script is not shown, and would have to call this: repository text
    dependency: Dependency | None = None
    line_id: str = ""  # names the write's line, also after it has moved
    is_unmatched: bool = False  # the report has no detail that speaks for this line


@dataclass(frozen=True)
class PastedCause:
    """The cause, found in code pasted in the issue. Its places have the path "<report>"."""

    finding: Finding
    corrected: str | None  # the pasted block with the fix applied


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    report: Report
    findings: tuple[Finding, ...] = ()
    rule: str | None = None  # for "unlocated": the rule whose signature fits the report
    facts: Facts = Facts()  # for "unlocated": what the message alone tells
    outside: bool = False  # the traceback suggests code that is not in this repository
    pasted: PastedCause | None = None
    faulty_release: str | None = None  # for "already-fixed": the tag that the findings' places refer to
    fixed_in: str | None = None  # the first tag without the fault; None when only the default branch has the fix
    unreadable: tuple[tuple[str, str], ...] = ()  # (path, reason) of files that could not be read
    limits: tuple[str, ...] = ()  # budgets and limits that made this a partial answer, in our own words
    coverage: Coverage = field(default_factory=Coverage)
    excluded: bool = False  # for "not-detected": the report has an error, but not one that was asked for
    withdrawn: tuple[Place, ...] = ()  # the lines that were not to be blamed, as far as the source still has them
    checked: LineCheck | None = None  # in place of a verdict, where the question was about one line

    @property
    def error(self) -> Error | None:
        return self.report.error.kind if self.report.error else None


@dataclass(frozen=True)
class Explanation:
    """What the check of one line found."""

    path: str
    line: int
    ruling: Ruling
    finding: Finding | None = None
    predicted: str | None = None  # the details of the message that it would raise
    fits: bool | None = None  # whether that agrees with a report, if one was given


@dataclass(frozen=True)
class LineCheck:
    """What became of a path and a line that someone typed."""

    files: tuple[str, ...]  # those that the path can mean
    lines: int = 0  # how many the file has, if there is just one
    explanation: Explanation | None = None  # None: there is no such line
