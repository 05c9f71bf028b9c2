"""Compares the analysis of a patched tree with that of the original."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Final

from bot.autograd.events import Trace, ancestors
from bot.engine.sites import Site
from bot.engine.values import Unknown
from bot.faults.fault import Fault
from bot.faults.overwritten import OverwrittenSave
from bot.fixes.lines import Line, LineMap
from bot.fixes.request import FixRequest
from bot.fixes.syntax import called_name
from bot.model.gaps import GapKind
from bot.model.kinds import Kind
from bot.source import SourceTree

_Key = tuple[Line, ...]
_SAME_RUN: Final = 0.2  # the margin of cost within which a fault belongs to the reported run


def parses_as_well(before: SourceTree, after: SourceTree, path: str) -> bool:
    if after.parse(path) is None or len(after.dropped_lines(path)) > len(before.dropped_lines(path)):
        return False
    return before.was_repaired(path) or not after.was_repaired(path)


def _key(fault: OverwrittenSave, line_of: Callable[[Site], Line] = lambda site: site.key) -> _Key:
    """The write comes first. One step can spoil one save for several losses, and each needs a fix of its own."""
    backward = fault.backward.site.stack() if fault.backward and fault.write.form == "step" else []
    return tuple(map(line_of, (fault.write.site, fault.save.site, *backward)))


def is_credible(fault: OverwrittenSave, reported: OverwrittenSave) -> bool:
    """A carried graph that was already freed raises another error, so it is more likely our own imprecision."""

    def is_spent(one: OverwrittenSave) -> bool:
        first = one.save.node.first_backward
        return one.kind is Kind.CARRIED_GRAPH and first is not None and first is not one.backward and not first.retains

    return is_spent(reported) or not is_spent(fault)


def is_as_likely(fault: Fault, reported: Fault) -> bool:
    return fault.cost <= reported.cost + _SAME_RUN


def _trained(trace: Trace) -> int:
    """How many of the optimizers' parameters get a gradient."""
    stepped = {one for update in trace.updates if update.action == "step" for one in update.parameters}
    return len(stepped & {node.leaf for node in ancestors([root for one in trace.backwards for root in one.roots])})


def _failures(trace: Trace) -> int:
    return sum(gap.kind is GapKind.INTERNAL_ERROR for gap in trace.record.gaps)


def _misapplied(trace: Trace) -> int:
    """How many calls of `clone` or `detach` were made on None, a number or a container."""
    return len(
        {
            node
            for node, callee in trace.record.callees
            if called_name(node) in ("clone", "detach") and isinstance(callee, Unknown) and callee.parent is None
        }
    )


def is_worse(trace: Trace, before: Trace) -> bool:
    """It trains fewer parameters, calls a tensor's method on something else, or trips the analysis up."""
    has_mistakes = _failures(trace) > _failures(before) or _misapplied(trace) > _misapplied(before)
    return has_mistakes or _trained(trace) < _trained(before)


class Comparison(LineMap):
    def __init__(self, request: FixRequest, patched: SourceTree) -> None:
        super().__init__(request.tree, patched)
        self.request = request

    def key_of(self, fault: OverwrittenSave) -> _Key:
        return _key(fault, self.line_of)

    def got_as_far(self, trace: Trace) -> bool:
        """A fault also vanishes when the run breaks off, when nothing is trained, or for another error."""
        before = self.request.fault.trace
        if is_worse(trace, before):
            return False

        def backwards(run: Trace, meeting_freed: bool) -> Counter[tuple[str, str]]:
            sites = {one.site.node: one.site for one in run.backwards if one.meets_freed or not meeting_freed}
            return Counter((site.path, site.call.function) for site in sites.values())

        failing = self.request.fault.backward
        missing = backwards(before, False) - backwards(trace, False)
        if before.exhausted and failing:  # a budget ends a little earlier or later in an edited program
            return (failing.site.path, failing.site.call.function) not in missing
        is_cut_short = trace.exhausted and not before.exhausted
        return not (missing or is_cut_short or backwards(trace, True) - backwards(before, True))

    def outstanding(self, faults: list[OverwrittenSave]) -> list[OverwrittenSave]:
        """The faults that the patch should have removed, and those that it made."""
        request = self.request
        ours = (request.fault, *request.companions)
        wanted, known = set(map(_key, ours)), set(map(_key, request.known))
        known_writes = {write.site.key for fault in request.known for write in fault.writes}
        found = []
        for fault in faults:
            key = self.key_of(fault)
            if request.torch not in fault.versions or (fault.backward is None and key not in wanted):
                continue
            if not is_credible(fault, request.fault):
                continue
            is_likely = is_as_likely(fault, request.fault)
            if key in wanted or (key not in known if is_likely else key[0] not in known_writes):
                found.append(fault)
        return found
