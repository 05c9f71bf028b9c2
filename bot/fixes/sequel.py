"""Follows a patch on to the next error that the run would meet, and mends that too or warns of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from bot import limits
from bot.autograd.context import AS_REPORTED, Variant
from bot.autograd.events import Trace
from bot.faults.checkers import AnyFault, faults_in
from bot.faults.companions import companions_of, overwritten_saves
from bot.faults.fault import Misuse
from bot.faults.overwritten import OverwrittenSave
from bot.fixes import misuses, reach
from bot.fixes.completion import doubts_about
from bot.fixes.diff import unified_diff
from bot.fixes.lines import LineMap
from bot.fixes.plan import place_in_words
from bot.fixes.request import FixRequest, Refusal, Run
from bot.fixes.search import fix_from
from bot.fixes.verify import is_as_likely
from bot.model.diagnosis import FileChange, Fix
from bot.model.kinds import Error
from bot.rulebook.rules import rule_for

_NEIGHBOURS: Final = frozenset(Error) - {Error.OVERWRITTEN_SAVE}
_NEXT: Final = "The run may go on to fail at {} with another error ({}), for which no sound edit was found."
_AGAIN: Final = "The same error may come back at {}, for which no sound edit was found."
_Proposer = Callable[[FixRequest], Fix | Refusal]


def _is_met(fault: AnyFault, reported: AnyFault, run: Run) -> bool:
    """By the reported run, or by the same function under other options."""
    is_sure = fault.is_certain if isinstance(fault, Misuse) else fault.backward is not None and not fault.is_freed
    is_twin = fault.kind is reported.kind and fault.site.call.function == reported.site.call.function
    allowed = {*reported.guesses, *(reach.CHOICES if is_twin else ())}
    is_likely = (is_twin or is_as_likely(fault, reported)) and allowed.issuperset(fault.guesses)
    return is_likely and run.torch in fault.versions and (is_sure or is_twin)


def _when(fault: AnyFault) -> int:
    return fault.order if isinstance(fault, Misuse) else fault.backward.order if fault.backward else 0


class _Sequel:
    def __init__(self, run: Run, reported: AnyFault, fix: Fix, propose: _Proposer) -> None:
        self.run, self.reported, self.fix, self._propose = run, reported, fix, propose
        self.tree = run.tree.with_files({change.path: change.after for change in fix.changes})
        self._given_up: set[tuple[Error, tuple[str, int]]] = set()
        self._rounds = limits.PATCH_SEQUELS

    def follow(self, trace: Trace | None, variant: Variant, errors: frozenset[Error]) -> None:
        """`variant` has the lines of the unpatched tree."""
        while True:
            lines = LineMap(self.run.tree, self.tree)
            trace = trace or self.run.reanalyse(self.tree, lines.moved(variant))
            met = (one for one in faults_in(trace, errors) if _is_met(one, self.reported, self.run))
            left = sorted((one for one in met if (one.error, lines.line_of(one.site)) not in self._given_up), key=_when)
            if not left:
                return
            self._rounds -= 1
            step, trace_after = self._mend(left, lines.moved(variant)) if self._rounds >= 0 else (None, None)
            if step is None:
                self._warn(left[0], lines.line_of(left[0].site))
                if self._rounds < 0:
                    return
            else:
                self._add(step, left[0])
                trace, errors = trace_after, frozenset(Error)

    def _mend(self, left: list[AnyFault], variant: Variant) -> tuple[Fix | None, Trace | None]:
        first, run = left[0], self.run._replace(tree=self.tree)
        if isinstance(first, Misuse):
            mended = misuses.mend(run, variant, first, [one for one in left[1:] if isinstance(one, Misuse)])
            return (fix_from(self.tree, mended.tree, mended.plans), mended.trace) if mended else (None, None)
        known = overwritten_saves(faults_in(first.trace, [first.error]))
        companions, strategies = companions_of(first, known, run.torch), rule_for(first.kind).strategies
        request = FixRequest(self.tree, first, companions, known, strategies, *run[1:], variant)
        result = self._propose(request)
        return result if isinstance(result, Fix) else None, None

    def _add(self, step: Fix, fault: AnyFault) -> None:
        self.tree = self.tree.with_files({change.path: change.after for change in step.changes})
        paths = sorted({change.path for change in (*self.fix.changes, *step.changes)})
        changes = tuple(FileChange(path, self.run.tree.read(path), self.tree.read(path)) for path in paths)
        summary = self.fix.summary
        if fault.error is not self.reported.error and step.summary not in summary:
            summary += f" The run would then fail with another error ({fault.error}). For that: {step.summary}"
        self.fix = replace(self.fix, summary=summary, diff=unified_diff(changes), changes=changes)
        self._note(*step.caveats)

    def _warn(self, fault: AnyFault, line: tuple[str, int]) -> None:
        self._given_up.add((fault.error, line))
        text = _AGAIN if fault.error is self.reported.error else _NEXT
        self._note(text.format(place_in_words(self.run.tree, *line), fault.error))

    def _note(self, *more: str) -> None:
        caveats = tuple(dict.fromkeys((*self.fix.caveats, *more)))
        self.fix = replace(self.fix, caveats=caveats, safety="review" if caveats else "safe")


def after_overwritten_save(run: Run, fault: OverwrittenSave, fix: Fix, propose: _Proposer) -> Fix:
    """A trace goes on past its first error, so the unpatched one already shows whether there is a next."""
    if not any(_is_met(one, fault, run) for one in faults_in(fault.trace, _NEIGHBOURS)):
        return fix
    sequel = _Sequel(run, fault, fix, propose)
    sequel.follow(None, AS_REPORTED, _NEIGHBOURS)
    return sequel.fix


def for_misuse(run: Run, fault: Misuse, propose: _Proposer) -> Fix | Refusal:
    others = (one for one in faults_in(fault.trace, [fault.error]) if _is_met(one, fault, run))
    mended = misuses.mend(run, AS_REPORTED, fault, [one for one in others if isinstance(one, Misuse)])
    if mended is None:
        return misuses.refusal_for(fault)
    sequel = _Sequel(run, fault, fix_from(run.tree, mended.tree, mended.plans, doubts_about(fault, run.tree)), propose)
    sequel.follow(mended.trace, AS_REPORTED, frozenset(Error))
    if fault.write and (arms := reach.writes_not_run(fault.site, fault.trace)):
        sequel.follow(None, Variant(arms), frozenset({fault.error}))
    return sequel.fix
