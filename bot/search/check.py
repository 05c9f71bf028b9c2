"""Reads a run for what it says about one write."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.autograd.events import Target, Trace
from bot.autograd.guesses import CALLER_SAVES
from bot.engine.sites import covers
from bot.faults.overwritten import OverwrittenSave, find_faults
from bot.model.gaps import Gap, GapKind
from bot.model.outcomes import Outcome, Ruling
from bot.search import reasons
from bot.search.entries import Entry
from bot.search.index import PossibleWrite

_HARMLESS: Final[dict[Target, str]] = {
    "own": reasons.NOT_SAVED,
    "setup": reasons.SETUP,
    "uncounted": reasons.UNCOUNTED,
    "plain": reasons.NO_TENSOR,
}


class Run:
    """Of a trace without faults only the notes are kept, so that its graph can be freed."""

    def __init__(self, entry: Entry, trace: Trace) -> None:
        self.entry, self.faults = entry, find_faults(trace)
        self.steps, self.exhausted, self.pruned = trace.steps, trace.exhausted, trace.pruned
        self.files, self.config_count, self.gaps = trace.files, trace.config_count, tuple(trace.record.gaps)
        self.statements, self.functions, self.targets = trace.record.statements, trace.record.functions, trace.targets
        self.has_forwards = bool(trace.forwards)
        # The stack of each real `backward()` that reached a parameter.
        self.backwards = [
            [(site.path, site.statement.lineno, site.node.end_lineno or 0) for site in one.site.stack()]
            for one in trace.backwards
            if one.parameters and not one.assumed
        ]
        self.losses = len({one.site.key for one in trace.backwards})

    def faults_at(self, path: str, line: int) -> list[OverwrittenSave]:
        """The cheapest first."""
        found = (one for one in self.faults if one.is_at(path, line))
        return sorted(found, key=lambda fault: fault.cost)

    def targets_at(self, statement: ast.stmt, line: int) -> set[Target]:
        parts = (part for part in own_nodes(statement) if part in self.targets and covers(part, line))
        return {kind for part in parts for kind in self.targets[part]}


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield from own_nodes(child)


def statement_at(scope: ast.AST | None, line: int) -> ast.stmt | None:
    """The innermost."""
    for child in ast.iter_child_nodes(scope) if scope else ():
        if isinstance(child, ast.match_case) or (
            isinstance(child, ast.stmt | ast.ExceptHandler) and covers(child, line)
        ):
            found = statement_at(child, line) or (child if isinstance(child, ast.stmt) else None)
            if found:
                return found
    return None


def ruling_for(fault: OverwrittenSave) -> Ruling:
    if CALLER_SAVES in fault.needs:
        return Ruling(Outcome.LATENT, reasons.IF_GIVEN_SAVED)
    return (
        Ruling(Outcome.LATENT, reasons.IF.format(fault.needs[0]))
        if fault.needs
        else Ruling(Outcome.CONFIRMED, reasons.FAILS)
    )


def _unknown(write: PossibleWrite, reason: str, kind: GapKind, run: Run) -> Ruling:
    return Ruling(Outcome.UNKNOWN, reason, (Gap(kind, reason, write.path, write.line), *run.gaps))


def rule_on(write: PossibleWrite, statement: ast.stmt, run: Run) -> Ruling:
    if faults := run.faults_at(write.path, write.line):
        return ruling_for(min(faults, key=lambda fault: bool(fault.needs)))
    if any(gap.kind is GapKind.INTERNAL_ERROR for gap in run.gaps):
        return Ruling(Outcome.UNKNOWN, reasons.INTERNAL_ERROR, run.gaps)
    targets = run.targets_at(statement, write.line)
    if "given" in targets:
        return Ruling(Outcome.LATENT, reasons.IF_GIVEN_SAVED)
    if "state" in targets:
        return Ruling(Outcome.LATENT, reasons.IF_CALLED_BETWEEN)
    if "unseen" in targets:
        return _unknown(write, reasons.UNSEEN_TARGET, GapKind.UNSEEN_CODE, run)
    if run.exhausted and (not targets or "own" in targets):
        return Ruling(Outcome.UNKNOWN, reasons.CUT_SHORT, run.gaps)
    if "own" in targets and run.gaps:  # a call that was left out may have saved it
        return Ruling(Outcome.UNKNOWN, reasons.UNSEEN_TARGET, run.gaps)
    if targets:
        return Ruling(Outcome.REFUTED, next(reason for kind, reason in _HARMLESS.items() if kind in targets))
    if write.syntax == "call" and statement in run.statements:
        return Ruling(Outcome.NOT_A_WRITE, reasons.NO_WRITE)
    if statement not in run.statements:
        return _unknown(write, reasons.NOT_REACHED, GapKind.NOT_REACHED, run)
    if write.syntax in ("flag", "ddp"):
        return _unknown(write, reasons.NEVER_APPLIED, GapKind.NOT_REACHED, run)
    return _unknown(write, reasons.UNMODELLED, GapKind.UNSEEN_CODE, run)
