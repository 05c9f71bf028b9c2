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
    for write in tensor.storage.writes[: -_MAX_OBSERVERS - 1 : -1]:
        if write.order < tensor.order:
            return
        if len(write.observers) < _MAX_OBSERVERS and vm.guards.both(write.guard, vm.guards.both(guard, vm.path)):
            write.observers.append(vm.site())


def observe_all(vm: Machine, values: Iterable[Value]) -> None:
    for value in values:
        for guard, tensor in graph.carried_by(vm, value):
            observe(vm, tensor, guard)
