"""Finds a patch for one fault of the neighbouring errors, and checks it against every error."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Final, NamedTuple

from bot.autograd.context import Variant
from bot.autograd.events import Trace
from bot.faults.checkers import CHECKERS, AnyFault, faults_in
from bot.faults.fault import Misuse
from bot.fixes.edits import Unfit
from bot.fixes.lines import Line, LineMap
from bot.fixes.plan import Plan, Revision
from bot.fixes.request import Refusal, Run
from bot.fixes.search import affordable_analyses, by_preference, patched_with
from bot.fixes.training import second_backward
from bot.fixes.verify import is_as_likely, is_worse
from bot.fixes.writes import inference, leaves, overlap, views
from bot.fixes.writes.advice import ADVICE, RENORM
from bot.model.kinds import Error, Kind
from bot.source import SourceTree

# Each is given its own error's fault, and gives plans in order of preference.
PLANNERS: Final[dict[Error, Callable[[Revision, Any], Iterable[Plan]]]] = {
    Error.SECOND_BACKWARD: second_backward.plans,
    Error.LEAF_WRITE: leaves.plans,
    Error.VIEW_WRITE: views.plans,
    Error.INFERENCE_TENSOR: inference.plans,
    Error.OVERLAPPING_WRITE: overlap.plans,
}
_ADVICE: Final[dict[Kind, str]] = {**second_backward.ADVICE, **ADVICE}
_DEPENDS: Final = "The right edit depends on what the code is meant to train."


class Mended(NamedTuple):
    tree: SourceTree
    plans: list[Plan]
    trace: Trace


def refusal_for(fault: Misuse) -> Refusal:
    if fault.error is Error.LEAF_WRITE and fault.write and fault.write.op == "renorm_" and fault.write.module:
        return Refusal(RENORM)
    return Refusal(_ADVICE.get(fault.kind, _DEPENDS))


def _plans(revision: Revision, fault: Misuse) -> Iterator[Plan]:
    def fitting() -> Iterator[Plan]:
        with suppress(Unfit):
            yield from PLANNERS[fault.error](revision, fault) if fault.error in PLANNERS else ()

    return by_preference(fitting())


def _with_others(revision: Revision, plan: Plan, fault: Misuse, others: Sequence[Misuse]) -> list[Plan]:
    """Writes on other lines are mended at the same time, which spares an analysis for each."""
    plans, seen = [plan], {fault.site.node}
    for other in others if fault.write else ():
        if other.write and other.site.node not in seen:
            seen.add(other.site.node)
            extra = next(_plans(revision, other), None)
            if extra and extra not in plans and patched_with(revision.tree, [*plans, extra]):
                plans.append(extra)
    return plans


def _keys(faults: Iterable[AnyFault], reported: Misuse, line_of: Callable[[Any], Line]) -> set[tuple[Error, Line]]:
    """Of the faults that are about as likely, and that some backward or write really meets."""
    met = (one for one in faults if is_as_likely(one, reported) and (isinstance(one, Misuse) or one.backward))
    return {(one.error, line_of(one.site)) for one in met if not one.versions.isdisjoint(reported.versions)}


def mend(run: Run, variant: Variant, fault: Misuse, others: Sequence[Misuse]) -> Mended | None:
    """`fault` and the `others` come from one trace of `run.tree`."""
    tree, before = run.tree, fault.trace

    def opened(lines: tuple[tuple[str, int], ...]) -> Trace:
        return run.reanalyse(tree, Variant(lines, fault.site.key))

    revision = Revision(tree, before, run.torch, run.torch_is_stated, opened)
    ours = (fault.error, fault.site.key)
    known = {(one.error, one.site.key) for one in faults_in(before, CHECKERS)} - {ours}
    analyses = affordable_analyses(before)
    for plan in _plans(revision, fault):
        together = _with_others(revision, plan, fault, others)
        for plans in [together, [plan]] if together[1:] else [together]:
            if not analyses:
                return None
            if (patched := patched_with(tree, plans)) is None:
                continue
            analyses -= 1
            lines = LineMap(tree, patched)
            trace = run.reanalyse(patched, lines.moved(variant))
            is_cut_short = (trace.exhausted and not before.exhausted) or (before.backwards and not trace.backwards)
            is_clean = _keys(faults_in(trace, CHECKERS), fault, lines.line_of) <= known
            if is_clean and not is_cut_short and not is_worse(trace, before):
                return Mended(patched, plans, trace)
    return None
