"""The message that a hazard would raise on a given torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final

from bot.analysis import shapes
from bot.analysis.events import Site, Version, Write
from bot.analysis.hazards import Hazard
from bot.analysis.ops import node_stem
from bot.analysis.shapes import Shape

_PRINTS_CURRENT_NODE_SINCE: Final = (1, 10)
UNKNOWN_NODE: Final = "?"
Interval = tuple[int, float]


@dataclass(frozen=True)
class Prediction:
    node: str | None  # a stem such as "Relu"; None when the message names no node; "?" when we cannot tell
    shape: Shape
    dtype: str | None  # "floating", an integral dtype's name, or None when we cannot tell
    expected: Interval | None  # None for parameters, buffers and tensors made by unseen code
    writes: Interval  # actual minus expected


def _count(hazard: Hazard, writes: list[Write] | tuple[Write, ...], until: Site | None) -> Interval:
    guards, root = hazard.trace.guards, hazard.save.tensor.storage.root
    least, most = 0, 0.0
    made_in = {iteration.loop for iteration in root.site.loops} if root else set()
    for write in writes:
        if guards.both(write.guard, hazard.guard):
            least += write.bumps[0] if guards.implies(hazard.guard, write.guard) else 0
            repeats = (it for it in write.site.loops if it.loop.approximate and it.loop not in made_in)
            most += math.inf if any(until is None or it not in until.loops for it in repeats) else write.bumps[1]
    return least, most


def _last_tracked_names(hazard: Hazard) -> list[str | None]:
    """From 1.10 a saved input prints its current grad_fn, which the last tracked write has set."""
    names: list[str | None] = []
    for write in reversed(hazard.writes):
        if write.node is not None and not write.tensor.detached:
            names.append("CopySlices" if write.tensor.base is not None else write.node.name)
            if write.op in ("setitem", "index_put_") and write.tensor.base is None:
                names += ["CopySlices", "CopyBackwards" if write.op == "setitem" else "IndexPutBackward0"]
            if hazard.trace.guards.implies(hazard.guard, write.guard):
                return names
    return [*names, hazard.save.producer]


def _forms(hazard: Hazard, version: Version) -> list[tuple[str | None, Shape]]:
    save = hazard.save
    tensor, is_current = save.tensor, version >= _PRINTS_CURRENT_NODE_SINCE
    if save.operand == "result":
        return [(save.node.name, save.shape)]
    if save.op == "unseen" and save.operand == "weight":
        return [(None, shapes.ANY), ("AsStridedBackward0" if is_current else "TBackward0", (None, None))]
    shape = tensor.shape if is_current else save.shape
    has_grad = save.producer is not None or (tensor.node is not None and tensor.requires_grad)
    has_grad = has_grad or (is_current and any(write.node for write in hazard.writes) and not tensor.detached)
    if not is_current:
        own = [(save.producer, shape)]
    elif tensor.base is not None and has_grad and not tensor.detached:
        own = [("AsStridedBackward0", shape)]
    else:
        own = [(name, shape) for name in ([save.producer] if tensor.detached else _last_tracked_names(hazard))]

    def inner(old_name: str, inner_shape: Shape) -> tuple[str | None, Shape]:
        return (None if not has_grad else "AsStridedBackward0" if is_current else old_name), inner_shape

    rank = shapes.rank(save.shape)
    if save.inner_view == "transposed":
        return [inner("TBackward0", shapes.with_rank(save.shape, 2)[::-1])]
    if save.inner_view == "flattened" and rank != 2:
        flat = inner("ViewBackward0", (shapes.product(save.shape[:-1] or (None,)), shapes.dimension(save.shape, -1)))
        return [flat, *own] if rank is None or not tensor.contiguous else [flat]
    if save.inner_view is not None and save.inner_view != "flattened":
        return [inner(UNKNOWN_NODE, shapes.ANY), *own]
    if save.op in ("matmul", "conv1d", "instance_norm", "group_norm", "layer_norm") and rank != 2:
        return [*own, inner(UNKNOWN_NODE, shapes.ANY)]  # these regroup their operands, depending on rank and release
    return own


def predict(hazard: Hazard, version: Version) -> list[Prediction]:
    """The messages that the hazard may raise, likeliest first."""
    save, backward = hazard.save, hazard.backward
    storage = save.tensor.storage
    expected = None
    if storage.first_version is not None and not storage.is_state and save.op != "unseen":
        expected = _count(hazard, [write for write in storage.writes if write.order < save.order], None)
    writes = _count(hazard, hazard.writes, backward.site if backward else None)
    is_floating = save.tensor.node is not None or storage.role == "parameter"
    dtype = "floating" if is_floating else save.tensor.dtype
    return [
        Prediction(name if name in (None, UNKNOWN_NODE) else node_stem(name or ""), shape, dtype, expected, writes)
        for name, shape in dict.fromkeys(_forms(hazard, version))
    ]
