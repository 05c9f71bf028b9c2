"""Notes who sees a write through another alias, which decides whether the write can be made out of place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from bot.analysis.autograd import graph
from bot.analysis.guards import ALWAYS, Guard
from bot.analysis.machine import Machine
from bot.analysis.values import Tensor, Value

_MAX_OBSERVERS: Final = 8


def observe(vm: Machine, tensor: Tensor, guard: Guard = ALWAYS) -> None:
    """`guard` says when the value that is read is this tensor: after a conditional write, only where none was made."""
    writes = tensor.storage.writes
    if not writes or writes[-1].order < tensor.order:
        return
    own = next((write.site for write in reversed(writes) if write.order < tensor.order), None)
    for write in writes[: -_MAX_OBSERVERS - 1 : -1]:
        if write.order < tensor.order:
            return
        if (
            own
            and write.form == "augmented"
            and (own.node, own.call, own.loops) == (write.site.node, write.site.call, write.site.loops)
        ):
            continue  # the write that made this tensor, on another path
        if len(write.observers) < _MAX_OBSERVERS and vm.guards.both(write.guard, vm.guards.both(guard, vm.path)):
            write.observers.append(vm.site())


def observe_all(vm: Machine, values: Iterable[Value]) -> None:
    for value in values:
        for guard, tensor in graph.carried_by(vm, value):
            observe(vm, tensor, guard)
