"""What torch remembers of how a tensor came about, in order to refuse some uses of it later."""

from __future__ import annotations

from typing import Final

from bot.autograd.events import Move, Restriction, Tensor, Use
from bot.autograd.recorder import Recorder
from bot.engine.guards import ALWAYS, Guard
from bot.engine.sites import Site
from bot.engine.values import Unknown

_GIVE_PIECES: Final = frozenset({"chunk", "split", "split_with_sizes", "unbind"})  # `tensor_split` only slices


def pass_on(vm: Recorder, base: Tensor, view: Tensor) -> None:
    """A view is restricted by the way in which it is taken, or else like the view that it is taken of."""
    if not vm.recording:
        view.restriction = Restriction("inference_mode" if vm.region else "no_grad", view.site, view.order)
    elif view.view_op in _GIVE_PIECES:
        view.restriction = Restriction("pieces", view.site, view.order)
    else:
        view.restriction = base.restriction
    if base.restriction is not None and view.node is not None:
        note_read(vm, base, ALWAYS)


def note_read(vm: Recorder, view: Tensor, guard: Guard) -> None:
    writes = view.storage.writes
    if writes and view.restriction is not None and writes[-1].order > view.restriction.order:
        site = vm.site()
        vm.trace.uses.append(
            Use("read", view, site, vm.path if guard == ALWAYS else vm.guards.both(guard, vm.path), vm.tick())
        )


def note_move(vm: Recorder, tensor: Tensor, copies: bool) -> None:
    if tensor.node is not None and tensor.node.leaf is not None:
        vm.trace.moves.setdefault(tensor.node, []).append(Move(vm.path, vm.order, copies))


def unknown_result(vm: Recorder, name: str = "") -> Unknown:
    """What a call gives that was not followed, and that made no node."""
    result = Unknown(name)
    if vm.region is not None:
        vm.inferred[result] = vm.region
    return result


def inference_behind(vm: Recorder, unknown: Unknown | None) -> Site | None:
    while unknown is not None and unknown not in vm.inferred:
        unknown = unknown.parent
    return None if unknown is None else vm.inferred[unknown]


def whole_of(tensor: Tensor) -> Tensor:
    """What autograd takes for a view's base. `detach()` starts afresh."""
    while tensor.base is not None and tensor.view_op != "detach":
        tensor = tensor.base
    return tensor
