"""Tries the strategies in order, and keeps the first patch that the analysis bears out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from bot import limits
from bot.autograd.context import Variant
from bot.autograd.events import Trace
from bot.faults.overwritten import OverwrittenSave, find_faults
from bot.fixes import copies, flags, overwrites, reach
from bot.fixes.diff import unified_diff
from bot.fixes.edits import Unfit, apply
from bot.fixes.merging import with_shared_clones
from bot.fixes.plan import Plan, Revision
from bot.fixes.request import FixRequest
from bot.fixes.training import detach, gradients, recompute, reorder
from bot.fixes.verify import Comparison, parses_as_well
from bot.model.diagnosis import FileChange, Fix
from bot.model.kinds import Strategy
from bot.rulebook.rules import rule_for
from bot.source import SourceTree

_STRATEGIES: Final[dict[Strategy, Callable[[Revision, OverwrittenSave], Plan]]] = {
    Strategy.OUT_OF_PLACE: overwrites.out_of_place,
    Strategy.CLONE_BEFORE_WRITE: overwrites.clone_before_write,
    Strategy.CLONE_SAVED: copies.clone_saved,
    Strategy.DROP_FLAG: flags.drop_flag,
    Strategy.NO_BROADCAST: flags.no_broadcast,
    Strategy.DETACH_INPUT: detach.detach_input,
    Strategy.DETACH_CARRIED: detach.detach_carried,
    Strategy.BACKWARD_INPUTS: gradients.backward_inputs,
    Strategy.RECOMPUTE: recompute.recompute,
    Strategy.REORDER: reorder.reorder,
}


class Patched(NamedTuple):
    tree: SourceTree
    plans: tuple[Plan, ...]
    remaining: list[OverwrittenSave]


def by_preference(plans: Iterable[Plan]) -> Iterator[Plan]:
    """Last resorts go to the end. No plan is made before it is needed."""
    last_resorts = []
    for plan in plans:
        if plan.is_last_resort:
            last_resorts.append(plan)
        else:
            yield plan
    yield from last_resorts


def affordable_analyses(trace: Trace) -> int:
    return min(limits.PATCH_RERUNS, max(limits.PATCH_STEPS // (trace.steps + 1), 2))


def _plans(revision: Revision, fault: OverwrittenSave, strategies: Sequence[Strategy]) -> Iterator[Plan]:
    def fitting() -> Iterator[Plan]:
        for strategy in strategies:
            with suppress(Unfit):
                yield _STRATEGIES[strategy](revision, fault)

    return by_preference(fitting())


def _is_covered(fault: OverwrittenSave, by: OverwrittenSave, plan: Plan) -> bool:
    if plan.strategy is Strategy.CLONE_SAVED:
        return fault.save.site.node is by.save.site.node and fault.save.operand == by.save.operand
    if plan.strategy is Strategy.DROP_FLAG and fault.write.maker.node is not by.write.maker.node:
        return False  # one call of a Sequential runs several layers, each with a flag of its own
    if fault.write.site.node is by.write.site.node and plan.strategy is not Strategy.NO_BROADCAST:
        return True
    # Nothing observes the first write, so the later ones follow it into the copy.
    follows = plan.strategy in (Strategy.OUT_OF_PLACE, Strategy.CLONE_BEFORE_WRITE) and fault.write in by.writes
    return follows and fault.save.order < by.write.order


def _is_evident(unpatched: Comparison, trace: Trace, plans: Sequence[Plan]) -> bool:
    """Edits that only divert writes leave the rest of the trace as it is, so it shows their effect without a rerun."""
    if not all(plan.diverts for plan in plans):
        return False
    return not unpatched.outstanding(find_faults(trace, {write for plan in plans for write in plan.diverts}))


def patched_with(tree: SourceTree, plans: Sequence[Plan], parse: bool = True) -> SourceTree | None:
    """None if the edits collide, or break the syntax."""
    try:
        files = apply(tree, (edit for plan in plans for edit in plan.edits))
    except Unfit:
        return None
    patched = tree.with_files(files)
    return patched if not parse or all(parses_as_well(tree, patched, path) for path in files) else None


class Search:
    def __init__(self, request: FixRequest) -> None:
        self.request = request
        self.analyses = 0

    def _strategies(self, fault: OverwrittenSave) -> Sequence[Strategy]:
        is_like_ours = fault.kind is self.request.fault.kind
        return self.request.strategies if is_like_ours else rule_for(fault.kind).strategies

    def _with_others(
        self, revision: Revision, first: OverwrittenSave, plan: Plan, others: Sequence[OverwrittenSave]
    ) -> list[Plan]:
        """Adds a plan for each further fault whose edits fit beside those already chosen."""
        chosen, tried = [(first, plan)], set()
        for fault in others:
            place = (fault.write.site.node, fault.write.maker.node, fault.save.site.node, fault.save.operand)
            if place in tried or any(_is_covered(fault, *earlier) for earlier in chosen):
                continue
            tried.add(place)
            # A change to the training loop is planned on a trace that shows the change before it.
            if fault.kind in reach.WHOLE_LOOP and any(earlier.kind in reach.WHOLE_LOOP for earlier, _ in chosen):
                continue
            for extra in _plans(revision, fault, self._strategies(fault)):
                if patched_with(revision.tree, [*(plan for _, plan in chosen), extra], parse=False):
                    chosen.append((fault, extra))
                    break
        return with_shared_clones(revision, [plan for _, plan in chosen])

    def mend(self, state: Patched) -> Patched | None:
        """Removes the first remaining fault and as many of the others as it can, without making a new one."""
        request, (first, *others) = self.request, state.remaining
        start = reach.sites_of(first)[0].key

        def opened(lines: tuple[tuple[str, int], ...]) -> Trace:
            return request.reanalyse(state.tree, Variant(lines, start))

        revision = Revision(state.tree, first.trace, request.torch, request.torch_is_stated, opened)
        before = Comparison(request, state.tree)
        old = {before.key_of(fault) for fault in state.remaining}
        incomplete = None
        for plan in _plans(revision, first, self._strategies(first)):
            if self.analyses >= affordable_analyses(first.trace):
                break
            plans = self._with_others(revision, first, plan, others)
            tree = patched_with(state.tree, plans)
            if tree is None:
                continue
            if _is_evident(before, first.trace, plans):
                return Patched(tree, (*state.plans, *plans), [])
            self.analyses += 1
            after = Comparison(request, tree)
            trace = request.reanalyse(tree, after.moved(request.variant))
            if not after.got_as_far(trace):
                continue
            remaining = after.outstanding(find_faults(trace))
            result = Patched(tree, (*state.plans, *plans), remaining)
            keys = {after.key_of(fault) for fault in remaining}
            if not remaining:
                return result
            if before.key_of(first) in keys:
                continue
            result = self.mend(result) or result
            if not result.remaining:
                return result
            final = Comparison(request, result.tree)
            if all(
                final.key_of(one) in old and final.key_of(one)[0] != before.key_of(first)[0] for one in result.remaining
            ):
                incomplete = incomplete or result
        return incomplete


def fix_from(tree: SourceTree, patched: SourceTree, plans: Sequence[Plan], caveats: Sequence[str] = ()) -> Fix:
    paths = sorted({edit.path for plan in plans for edit in plan.edits})
    changes = tuple(FileChange(path, tree.read(path), patched.read(path)) for path in paths)
    caveats = tuple(dict.fromkeys([*(caveat for plan in plans for caveat in plan.caveats), *caveats]))
    summary = plans[0].summary
    if any(plan.summary != summary for plan in plans):
        summary = f"{summary.removesuffix('.')}, and mend the other faults that the same code would meet."
    return Fix("review" if caveats else "safe", plans[0].strategy, summary, caveats, unified_diff(changes), changes)
