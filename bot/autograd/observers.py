"""Notes who sees a write through another alias, which decides whether the write can be made out of place."""

from __future__ import annotations

from bot import limits
from bot.autograd.events import Tensor
from bot.autograd.recorder import Recorder
from bot.engine.guards import ALWAYS, Guard


def observe(vm: Recorder, tensor: Tensor, guard: Guard = ALWAYS) -> None:
    """`guard` says when the value that is read is this tensor: after a conditional write, only where none was made."""
    writes = tensor.storage.writes
    if not writes or writes[-1].order < tensor.order:
        return
    own = next((write.site for write in reversed(writes) if write.order < tensor.order), None)
    for write in writes[: -limits.OBSERVERS - 1 : -1]:
        if write.order < tensor.order:
            return
        if (
            own
            and write.form == "augmented"
            and (own.node, own.call, own.loops) == (write.site.node, write.site.call, write.site.loops)
        ):
            continue  # the write that made this tensor, on another path
        if len(write.observers) < limits.OBSERVERS and vm.guards.both(write.guard, vm.guards.both(guard, vm.path)):
            write.observers.append(vm.site())
