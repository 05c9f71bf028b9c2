"""Findings for an error that torch raises at the write, where the traceback shows a line that no run bore out."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Final

from bot import limits
from bot.diagnosis.findings import place_at
from bot.fixes.writes.advice import ADVICE
from bot.fixes.writes.line import fix_raised
from bot.judge.frames import RepoFrame, is_in_torch
from bot.judge.inquiry import Inquiry
from bot.judge.prospects import can_fit
from bot.model.diagnosis import Facts, Finding, Verdict
from bot.model.report import ErrorMessage
from bot.rulebook.rules import load_rules, rule_for_report
from bot.search import reasons
from bot.search.check import statement_at
from bot.search.index import PossibleWrite

_MOST_SUSPECTS: Final = 3
_NOT_FOLLOWED: Final = "Reading did not show where the tensor comes from, and the right edit depends on that."


def _may_raise(inquiry: Inquiry, write: PossibleWrite) -> bool:
    ruling = inquiry.search.ledger.ruling(write)
    is_plain = ruling is not None and ruling.reason in (reasons.NO_TENSOR, reasons.NOT_TORCH)
    return not is_plain and can_fit(write, inquiry.clues.report.error or ErrorMessage())


def _writes_near(inquiry: Inquiry, frame: RepoFrame) -> list[int]:
    """In the frame's function, the nearest first."""
    enclosing = inquiry.search.outline.enclosing
    lines = [
        write.line
        for write in inquiry.search.ledger.writes_in(frame.path).values()
        if abs(write.line - frame.line) <= limits.TRACEBACK_DRIFT
        and frame.function in (None, *(enclosing(frame.path, write.line)[-1:] or ["<module>"]))
        and _may_raise(inquiry, write)
    ]
    return sorted(lines, key=lambda line: abs(line - frame.line))


def _finding(inquiry: Inquiry, path: str, line: int, clue: str, *guesses: str) -> list[Finding]:
    report, statement = inquiry.clues.report, statement_at(inquiry.tree.parse(path), line)
    rule = rule_for_report(report)
    if rule is None or statement is None:
        return []
    end = line if hasattr(statement, "body") else statement.end_lineno or line
    function = ".".join(inquiry.search.outline.enclosing(path, line)[-2:]) or "<module>"
    place = place_at(inquiry.tree, path, line, end, function)
    facts = Facts(torch=inquiry.clues.torch)
    return [
        Finding(
            rule.id,
            place,
            None,
            facts,
            clues=(clue,),
            guesses=guesses,
            no_fix_reason=f"{_NOT_FOLLOWED} {ADVICE[rule.kind]}" if rule.kind in ADVICE else _NOT_FOLLOWED,
            error=rule.kind.error,
        )
    ]


def _with_fix(inquiry: Inquiry, finding: Finding, line: int) -> Finding:
    fix = fix_raised(inquiry.tree, finding.write.path, line, load_rules()[finding.rule].kind)
    return replace(finding, fix=fix, no_fix_reason=None) if fix else finding


def _is_the_write(inquiry: Inquiry, frame: RepoFrame) -> bool:
    """A write by its syntax, or a call under which only torch's own frames follow, as for an in-place module."""
    statement = statement_at(inquiry.tree.parse(frame.path), frame.line)
    last = inquiry.clues.report.backward_frames[-1]
    if is_in_torch(last):
        return (
            frame.is_exact and statement is not None and any(isinstance(one, ast.Call) for one in ast.walk(statement))
        )
    return frame.line in inquiry.search.ledger.writes_in(frame.path) and (frame.is_exact or not last.code)


def raised_findings(inquiry: Inquiry) -> tuple[Verdict, list[Finding]]:
    """No findings where the report shows no such line."""
    clues = inquiry.clues
    if not clues.ends_at_a_write or clues.backward_is_foreign:
        return Verdict.UNLOCATED, []
    if not clues.backward_frames:
        writes = (inquiry.search.ledger.writes_in(path).get(line) for path, line in clues.lines)
        named = [write for write in writes if write and _may_raise(inquiry, write)][:_MOST_SUSPECTS]
        found = [
            one for write in named for one in _finding(inquiry, *write[:2], "the report links or quotes this line")
        ]
        return Verdict.SUSPECTS, found
    frame = clues.backward_frames[-1]
    own = [one for one in clues.report.backward_frames if not is_in_torch(one)]
    if (
        not own
        or own[-1].function != frame.function
        or own[-1].path.rpartition("/")[2] != frame.path.rpartition("/")[2]
    ):
        return Verdict.UNLOCATED, []  # the write is in a library that this line calls
    if _is_the_write(inquiry, frame):
        clue = "torch raises this error at the write, and the traceback ends on this line"
        return Verdict.LOCATED, [
            _with_fix(inquiry, one, frame.line) for one in _finding(inquiry, frame.path, frame.line, clue)
        ]
    lines = [] if own[-1].code else _writes_near(inquiry, frame)[:_MOST_SUSPECTS]
    clue, guess = "the traceback ends a few lines from this write", "the reporter's copy of the file differs a little"
    found = [one for line in lines for one in _finding(inquiry, frame.path, line, clue, guess)]
    return (
        (Verdict.LOCATED, [_with_fix(inquiry, found[0], lines[0])])
        if len(found) == len(lines) == 1
        else (Verdict.SUSPECTS, found)
    )
