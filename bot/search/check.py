"""The check of one write: which runs to make for it, and what they say."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Final

from bot import limits
from bot.autograd.events import Target
from bot.autograd.guesses import CALLER_SAVES, UNSEEN_OPTIMIZER
from bot.engine import costs
from bot.engine.sites import covers
from bot.faults.checkers import AnyFault
from bot.faults.fault import Misuse
from bot.model.gaps import Gap, GapKind
from bot.model.outcomes import Outcome, Ruling
from bot.search import reasons
from bot.search.entries import Entry, enclosing
from bot.search.index import PossibleWrite
from bot.search.notes import Run, own_nodes

LEFT_TO_CALLERS: Final = Ruling(Outcome.UNKNOWN, reasons.CALLERS_LEFT, (Gap(GapKind.LIMIT, reasons.CALLERS_LEFT),))
_NOT_THERE: Final = (reasons.NOT_REACHED, reasons.NEVER_APPLIED, reasons.CUT_SHORT, reasons.CALLERS_LEFT)
_HARMLESS: Final[dict[Target, str]] = {
    "own": reasons.NOT_SAVED,
    "setup": reasons.SETUP,
    "uncounted": reasons.UNCOUNTED,
    "plain": reasons.NO_TENSOR,
}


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


def ruling_for(fault: AnyFault, is_reported: bool = False) -> Ruling:
    """Only a report that fits can bear out a guess at what an unseen optimizer holds."""
    if CALLER_SAVES in fault.needs:
        return Ruling(Outcome.LATENT, reasons.IF_GIVEN_SAVED)
    if fault.needs:
        return Ruling(Outcome.LATENT, reasons.IF.format(fault.needs[0]))
    if UNSEEN_OPTIMIZER in fault.guesses and not is_reported:
        return Ruling(Outcome.LATENT, reasons.IF.format(UNSEEN_OPTIMIZER))
    return Ruling(Outcome.CONFIRMED, reasons.RAISES.format(fault.error) if isinstance(fault, Misuse) else reasons.FAILS)


def without_saves(ruling: Ruling) -> Ruling:
    """A check words its outcome for an overwritten save, and some of its grounds clear a write of that alone."""
    if ruling.reason == reasons.NOT_SAVED:
        return Ruling(Outcome.REFUTED, reasons.OTHER_MESSAGE)
    is_open = ruling.reason in (reasons.IF_GIVEN_SAVED, reasons.IF_CALLED_BETWEEN, reasons.SETUP, reasons.UNCOUNTED)
    return Ruling(Outcome.LATENT, reasons.IF_GIVEN_SUCH) if is_open else ruling


def _unknown(write: PossibleWrite, reason: str, kind: GapKind, run: Run) -> Ruling:
    return Ruling(Outcome.UNKNOWN, reason, (Gap(kind, reason, write.path, write.line), *run.gaps))


def rule_on(write: PossibleWrite, statement: ast.stmt, run: Run) -> Ruling:
    if faults := run.faults_at(write.path, write.line):
        return ruling_for(min(faults, key=lambda fault: ruling_for(fault).outcome is not Outcome.CONFIRMED))
    if any(gap.kind is GapKind.INTERNAL_ERROR for gap in run.gaps):
        return Ruling(Outcome.UNKNOWN, reasons.INTERNAL_ERROR, run.gaps)
    targets = run.targets_at(statement, write.line)
    if "given" in targets:
        return Ruling(Outcome.LATENT, reasons.IF_GIVEN_SAVED)
    if "state" in targets and targets <= {"state", "own"} and run.is_whole_program:
        return Ruling(Outcome.REFUTED, reasons.NOT_SAVED)
    if "state" in targets:
        return Ruling(Outcome.LATENT, reasons.IF_CALLED_BETWEEN)
    if "unmodelled" in targets:
        return _unknown(write, reasons.UNMODELLED, GapKind.UNSEEN_CODE, run)
    if "unseen" in targets:
        return _unknown(write, reasons.UNSEEN_TARGET, GapKind.UNSEEN_CODE, run)
    if run.exhausted and (not targets or "own" in targets):
        return Ruling(Outcome.UNKNOWN, reasons.CUT_SHORT, run.gaps)
    if "own" in targets and run.gaps:  # a call that was left out may have saved it
        return Ruling(Outcome.UNKNOWN, reasons.UNSEEN_TARGET, run.gaps)
    if targets:
        return Ruling(Outcome.REFUTED, next(reason for kind, reason in _HARMLESS.items() if kind in targets))
    if write.syntax == "call" and statement in run.statements:
        if not run.unseen_calls.isdisjoint(own_nodes(statement)):
            return _unknown(write, reasons.HANDED_TO_UNSEEN, GapKind.UNSEEN_CODE, run)
        return Ruling(Outcome.NOT_A_WRITE, reasons.NO_WRITE_OF_ITS_OWN)
    if statement not in run.statements:
        return _unknown(write, reasons.NOT_REACHED, GapKind.NOT_REACHED, run)
    if write.syntax in ("flag", "ddp"):
        return _unknown(write, reasons.NEVER_APPLIED, GapKind.NOT_REACHED, run)
    if write.syntax in ("method", "step", "load") and all(
        node in run.calls for node in own_nodes(statement) if isinstance(node, ast.Call) and covers(node, write.line)
    ):
        return Ruling(Outcome.REFUTED, reasons.NO_WRITE_OF_ITS_OWN)
    return _unknown(write, reasons.NOT_REACHED, GapKind.NOT_REACHED, run)


class Check:
    def __init__(self, write: PossibleWrite, statement: ast.stmt, run: Callable[[Entry], Run | None]) -> None:
        self._write, self._statement, self._run = write, statement, run
        self._last: tuple[Ruling, Run | None] = LEFT_TO_CALLERS, None
        self.was_cut_short = False

    def _try(self, entry: Entry) -> Run | None:
        run = self._run(entry)
        self._last = (rule_on(self._write, self._statement, run), run) if run else (LEFT_TO_CALLERS, None)
        return run

    def on_its_own(self, entries: list[Entry], module: ast.Module | None) -> tuple[Ruling, Run | None]:
        """With every option open, in each of the entries until one gets to the write."""
        write = self._write
        for entry in entries:
            run = self._try(entry)
            if run and self._last[0].reason == reasons.NOT_REACHED and _met_a_condition(module, write.line, run):
                budget = min(entry.budget, limits.CALLER_STEPS)
                run = self._try(replace(entry, through=write.line, tolerance=costs.OVERRIDE, budget=budget))
            self.was_cut_short |= self._last[0].reason == reasons.CUT_SHORT
            if self._last[0].reason in _NOT_THERE:
                continue
            if run and self._may_outlive_the_call(run):
                again = self._run(replace(run.entry, twice=True, budget=2 * entry.budget))
                if again and again.faults_at(write.path, write.line):
                    return rule_on(write, self._statement, again), again
            break
        return self._last

    def in_caller(self, entries: list[Entry]) -> tuple[Ruling, Run | None]:
        """A caller is larger, so it first gets only the options that it is likely to have."""
        for entry in (one for one in entries if one.kind != "bare"):
            if entry.kind == "script":
                self._try(entry)
                break
            run = self._try(_as_a_caller(entry))
            if run and run.pruned and run.steps < limits.CHECK_STEPS and not run.faults_at(*self._write[:2]):
                self._try(replace(entry, budget=limits.CALLER_STEPS))
            if self._last[0].reason not in _NOT_THERE or self._last[0].reason == reasons.CUT_SHORT:
                break
        return self._last

    def _may_outlive_the_call(self, run: Run) -> bool:
        write, ruling = self._write, self._last[0]
        if (
            ruling.reason in (reasons.FAILS, reasons.NO_TENSOR, reasons.SETUP)
            or run.entry.kind == "script"
            or run.backwards
        ):
            return False
        return ruling.reason == reasons.IF_CALLED_BETWEEN or (write.code.startswith("self.") and write.syntax != "flag")


@lru_cache(maxsize=4096)
def _as_a_caller(entry: Entry) -> Entry:
    return replace(entry, tolerance=costs.SHIPPED, budget=limits.CALLER_STEPS)


def _met_a_condition(module: ast.Module | None, line: int, run: Run) -> bool:
    """Whether the run got to an `if` that holds the line."""
    scope = [module, *enclosing(module, line)][-1]
    branches = (node for node in (ast.walk(scope) if scope else ()) if isinstance(node, ast.If))
    return any(covers(branch, line) and branch in run.statements for branch in branches)


def is_open(ruling: Ruling, run: Run | None) -> bool:
    """Whether a caller could tell more: for a confirmed write in a helper, whether its result is trained on."""
    if run and ruling.outcome is Outcome.CONFIRMED:
        return run.entry.kind in ("function", "bare") and not run.backwards
    return ruling.outcome in (Outcome.LATENT, Outcome.UNKNOWN)
