"""The faults and writes that one run meets together."""

from __future__ import annotations

from collections.abc import Iterable

from bot.autograd.events import Write
from bot.faults.checkers import AnyFault
from bot.faults.overwritten import OverwrittenSave
from bot.model.kinds import Kind
from bot.model.versions import Version


def companions_of(
    fault: OverwrittenSave, faults: Iterable[OverwrittenSave], version: Version
) -> tuple[OverwrittenSave, ...]:
    """The faults that need no assumption beyond this one's, so that the same run meets them too."""
    guards = fault.trace.guards
    base = guards.cost(fault.guard)
    return tuple(
        other
        for other in faults
        if other is not fault
        and version in other.versions
        and (fault.is_freed or not other.is_freed or other.kind is not Kind.CARRIED_GRAPH)
        and (other.backward is not None or other.write.site.key == fault.write.site.key)
        and other.cost <= fault.cost + 0.2
        and guards.cost(guards.both(fault.guard, other.guard)) <= base + 0.2
    )


def met_with(fault: AnyFault, faults: Iterable[AnyFault], version: Version) -> tuple[AnyFault, ...]:
    """The companions of a fault of any error, among those of the same error."""
    if isinstance(fault, OverwrittenSave):
        return companions_of(fault, overwritten_saves(faults), version)
    guards = fault.trace.guards
    return tuple(
        other
        for other in faults
        if other is not fault
        and other.error is fault.error
        and version in other.versions
        and other.cost <= fault.cost + 0.2
        and guards.cost(guards.both(fault.guard, other.guard)) <= guards.cost(fault.guard) + 0.2
    )


def overwritten_saves(faults: Iterable[AnyFault]) -> tuple[OverwrittenSave, ...]:
    return tuple(fault for fault in faults if isinstance(fault, OverwrittenSave))


def writes_of(faults: Iterable[OverwrittenSave]) -> list[Write]:
    """Every write that has to go: once the first is mended, the next would spoil the same save."""
    return [
        write
        for fault in faults
        for write in fault.writes
        if fault.trace.guards.cost(fault.trace.guards.both(fault.guard, write.guard))
        <= fault.trace.guards.cost(fault.guard) + 0.2
    ]
