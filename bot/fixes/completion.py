"""Takes a patch for the reported run on to the other arms and to current torch, and names what it leaves."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Final

from bot import limits
from bot.autograd import guesses
from bot.autograd.context import Variant
from bot.autograd.events import Trace
from bot.engine import costs
from bot.engine.sites import covers
from bot.faults.fault import Fault
from bot.faults.overwritten import OverwrittenSave, find_faults
from bot.fixes import reach
from bot.fixes.lines import LineMap
from bot.fixes.plan import place_in_words
from bot.fixes.refusals import refusal_for
from bot.fixes.request import FixRequest, Refusal
from bot.fixes.search import Patched, Search, fix_from
from bot.fixes.verify import is_as_likely, is_credible
from bot.model.diagnosis import Fix
from bot.model.kinds import Strategy
from bot.model.versions import CURRENT_TORCH
from bot.rulebook.rules import rule_for
from bot.search.check import statement_at
from bot.source import SourceTree

_LEFT: Final = "{} may fail again at {}, for which no sound edit was found."
_OTHER_SAVERS: Final = (
    "The write at {} stays. Options that were not analysed may hand it a tensor that another op has saved, "
    "which then needs a clone too."
)
_OTHER_OPTIONS: Final = "With other options, it"
_UNPARSED: Final = "The code at {} could not be parsed, so the patch was checked without it."
_NAMED_PLACES: Final = 4
_NOT_CHECKED: Final = "The same variable is set at {}, which the analysis did not get to. That is left as it is."
# An edit that keeps all values is right whichever options the run had. These guesses are about code that was not seen.
_BLIND_GUESSES: Final = (costs.UNRESOLVED, *guesses.UP_TO_THE_CALLER, guesses.UNSEEN_OPTIMIZER, guesses.UNSEEN_BACKWARD)


class _Completion:
    def __init__(self, request: FixRequest, patched: Patched) -> None:
        self.request, self.tree, self.plans = request, patched.tree, list(patched.plans)
        self.caveats: list[str] = []
        self._name(patched.remaining, "The same code")

    def _place(self, path: str, line: int) -> str:
        return place_in_words(self.request.tree, path, line)

    def _name(self, left: Sequence[OverwrittenSave], when: str) -> None:
        lines = LineMap(self.request.tree, self.tree)
        places = dict.fromkeys(self._place(*lines.line_of(fault.write.site)) for fault in left)
        self.caveats += [_LEFT.format(when, ", ".join(list(places)[:_NAMED_PLACES]))] if left else []

    def _mend(self, variant: Variant, known: list[OverwrittenSave], left: list[OverwrittenSave], when: str) -> None:
        torch = variant.torch or self.request.torch
        left = [one for one in left if torch in one.versions and is_credible(one, self.request.fault)]
        if not left:
            return
        first, *others = left = sorted(left, key=lambda one: one.write.order)
        request = self.request._replace(
            tree=self.tree,
            fault=first,
            companions=tuple(others),
            known=tuple(known),
            strategies=rule_for(first.kind).strategies,
            torch=torch,
            variant=variant,
        )
        if result := Search(request).mend(Patched(self.tree, (), left)):
            self.tree, self.plans, left = result.tree, [*self.plans, *result.plans], result.remaining
        self._name(left, when)

    def cover_arms(self) -> None:
        reported = self.request.fault
        is_write_kept = any(plan.strategy is Strategy.CLONE_SAVED for plan in self.plans)
        arms = reach.arms_not_run(reported, is_write_kept)
        is_open_ended = reported.trace.pruned and (is_write_kept or reach.has_other_writes(reported, self.request.tree))
        if not reach.is_in_forward(reported) or not (arms or is_open_ended):
            return
        lines, before = LineMap(self.request.tree, self.tree), self.tree
        ends = [(site.path, lines.line_now(*site.key)) for site in (reported.save.site, reported.write.site)]
        variant = lines.moved(Variant(tuple(arms), reach.sites_of(reported)[0].key))
        trace = self.request.reanalyse(before, variant)
        # On its own, a class may be unable to build what it needs.
        is_open = all(_has_run(before, trace, *end) for end in ends)
        if not is_open and (any(arms.values()) or reported.trace.steps < limits.PATCH_STEPS // 4):
            variant = variant._replace(start=None)
            trace = self.request.reanalyse(before, variant)
        is_whole = not trace.pruned and not trace.exhausted and (is_open or variant.start is None)
        if is_write_kept and not is_whole and reported.save.site.call is not reported.write.site.call:
            self.caveats.append(_OTHER_SAVERS.format(self._place(*reported.write.site.key)))
        faults = find_faults(trace)
        twins = reach.in_other_arms(reported, faults)
        self._mend(variant, faults, twins, _OTHER_OPTIONS)
        self._cover_arms_of(twins, variant, before)
        missed = [arm for arm, moved in zip(arms, variant.through, strict=True) if not _has_run(before, trace, *moved)]
        if places := [self._place(*arm) for arm in missed if arms[arm]]:
            self.caveats.append(_NOT_CHECKED.format(", ".join(places[:_NAMED_PLACES])))

    def _cover_arms_of(self, twins: list[OverwrittenSave], variant: Variant, tree: SourceTree) -> None:
        """Another method with the same fault has arms of its own. The arguments have the lines of `tree`."""
        if arms := {arm for twin in twins for arm in reach.writes_not_run(twin.site, twin.trace)} - {*variant.through}:
            variant = LineMap(tree, self.tree).moved(variant._replace(through=(*variant.through, *sorted(arms))))
            faults = find_faults(self.request.reanalyse(self.tree, variant))
            self._mend(variant, faults, reach.in_other_arms(self.request.fault, faults), _OTHER_OPTIONS)

    def cover_current_torch(self) -> None:
        if reach.may_differ_on_current_torch(self.request):
            reported, variant = self.request.fault, Variant(torch=CURRENT_TORCH)
            faults = find_faults(self.request.reanalyse(self.tree, variant))
            met = [one for one in faults if is_as_likely(one, reported) and set(one.guesses) <= set(reported.guesses)]
            met += [one for one in reach.in_other_arms(reported, faults) if one not in met]
            self._mend(variant, faults, met, "On current torch it")


def _has_run(tree: SourceTree, trace: Trace, path: str, line: int) -> bool:
    return statement_at(tree.parse(path), line) in trace.record.statements


def find_fix(request: FixRequest) -> Fix | Refusal:
    fault = request.fault
    arms = (one for one in reach.in_other_arms(fault, request.known) if request.torch in one.versions)
    others = [one for one in dict.fromkeys((*request.companions, *arms)) if is_credible(one, fault)]
    request = request._replace(companions=tuple(sorted(others, key=lambda other: other.write.order)))
    result = Search(request).mend(Patched(request.tree, (), [fault, *request.companions]))
    if result is None:
        return refusal_for(fault)
    completion = _Completion(request, result)
    completion.cover_arms()
    completion.cover_current_torch()
    doubts = doubts_about(fault, request.tree)
    return fix_from(request.tree, completion.tree, completion.plans, [*doubts, *completion.caveats])


def doubts_about(fault: Fault, tree: SourceTree) -> list[str]:
    """What the analysis guessed, and what it had to leave out of the functions that lead to the fault."""
    saving = fault.save.site.stack() if isinstance(fault, OverwrittenSave) else []
    dropped = {
        place_in_words(tree, site.path, line): None
        for site in (*fault.site.stack(), *saving)
        for line in tree.dropped_lines(site.path)
        if isinstance(site.call.definition, ast.Module) or covers(site.call.definition, line)
    }
    unread = [_UNPARSED.format(", ".join(list(dropped)[:_NAMED_PLACES]))] if dropped else []
    return [*(f"It rests on the guess that {guess}." for guess in fault.guesses if guess in _BLIND_GUESSES), *unread]
