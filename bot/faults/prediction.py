"""The message that a fault would raise on a given torch."""

from __future__ import annotations

import math
from typing import Final, NamedTuple

from bot.autograd import shapes
from bot.autograd.events import Save, Storage, Write
from bot.autograd.ops import node_stem
from bot.autograd.ops.nodes import spell
from bot.autograd.shapes import Shape
from bot.engine.sites import Site
from bot.faults.overwritten import OverwrittenSave
from bot.model.versions import Version

PRINTS_CURRENT_NODE_SINCE: Final = (1, 10)
_FUSES_LINEAR_BIAS_SINCE: Final = (2, 2)  # at every rank; before, it depends on the release and the rank
_FUSES_CONVOLUTION_BIAS_SINCE: Final = (1, 11)
_ITERATES_BY_UNBIND_SINCE: Final = (1, 7)  # before, `for row in tensor` took `tensor[i]`
UNKNOWN_NODE: Final = "?"
Interval = tuple[int, float]


class Prediction(NamedTuple):
    node: str | None  # a stem such as "Relu"; None when the message names no node; "?" when we cannot tell
    shape: Shape
    dtype: str | None  # "floating", an integral dtype's name, or None when we cannot tell
    expected: Interval | None  # None for parameters, buffers and tensors made by unseen code
    writes: Interval  # actual minus expected
    name: str | None  # the node in full, as 1.10 to 2.12 spell it


class _Birth(NamedTuple):
    """What a composite op has done to its result before returning it."""

    writes: tuple[int, int] = (0, 0)
    is_view: tuple[bool, ...] = (False,)  # the possibilities, likeliest first


def _birth(storage: Storage, version: Version) -> _Birth:
    node = storage.root.node if storage.root else None
    if node is None or not node.saves:
        return _Birth()
    op, has_bias = node.saves[0].op, "bias" in node.saves[0].needs_grad
    rank = shapes.rank(storage.first_shape)
    if op == "linear" and has_bias and rank != 2:
        # Either a view of one addmm, or a matmul to which the bias is added in place.
        if rank is None or version < _FUSES_LINEAR_BIAS_SINCE:
            return _Birth((0, 1), (False, True))
        is_dense = all(save.tensor.contiguous for save in node.saves if save.operand == "input")
        return _Birth((0, 0), (True,)) if is_dense else _Birth((0, 1), (False, True))
    if op in ("instance_norm", "einsum") or (op.startswith("conv") and rank == int(op[-2]) + 1):
        return _Birth(is_view=(True, False))
    if op.startswith("conv") and has_bias and version < _FUSES_CONVOLUTION_BIAS_SINCE:
        return _Birth((0, 1))  # cuDNN's result has the bias added in place
    return _Birth({"gru_cell": (0, 2), "lstm_cell": (0, 1)}.get(op, (0, 0)))  # CUDA fuses what the CPU does in place


def _count(fault: OverwrittenSave, writes: list[Write] | tuple[Write, ...], until: Site | None) -> Interval:
    guards, storage = fault.trace.guards, fault.save.tensor.storage
    root = storage.root  # what we did not see being made was first met somewhere later
    least, most = 0, 0.0
    made_in = {iteration.loop for iteration in root.site.loops} if root and storage.role == "result" else set()
    for write in writes:
        if guards.both(write.guard, fault.guard):
            least += write.bumps[0] if guards.implies(fault.guard, write.guard) else 0
            repeats = (it for it in write.site.loops if it.loop.approximate and it.loop not in made_in)
            most += math.inf if any(until is None or it not in until.loops for it in repeats) else write.bumps[1]
    return least, most


def _producer_names(save: Save) -> list[str | None]:
    """The op table names a product of two matrices; other ranks, or no bias, end in other nodes."""
    rank = shapes.rank(save.shape)
    if save.producer == "AddmmBackward0":
        above = ["ViewBackward0", "AddBackward0", "UnsafeViewBackward0"]
        return [*([save.producer, "MmBackward0"] if rank in (None, 2) else []), *(above if rank != 2 else [])]
    if save.producer == "MmBackward0" and rank != 2:
        return [*[save.producer] * (rank is None), "MvBackward0" if rank == 1 else "UnsafeViewBackward0"]
    return [save.producer]


def _last_tracked_names(fault: OverwrittenSave) -> list[str | None]:
    """From 1.10 a saved input prints its current grad_fn, which the last tracked write has set."""
    names: list[str | None] = []
    for write in reversed(fault.writes):
        if write.node is not None and not write.tensor.detached:
            names.append("CopySlices" if write.tensor.base is not None else write.node.name)
            if write.op in ("setitem", "index_put_") and write.tensor.base is None:
                # Releases differ in which indexes take a view first, and an index may not be what it seems.
                names += ["CopySlices", "IndexPutBackward0" if write.op == "index_put_" else "CopyBackwards"]
            if fault.trace.guards.implies(fault.guard, write.guard):
                return names
    return [*names, *_producer_names(fault.save)]


def _forms(fault: OverwrittenSave, version: Version) -> list[tuple[str | None, Shape]]:
    save = fault.save
    tensor, is_current = save.tensor, version >= PRINTS_CURRENT_NODE_SINCE
    if save.operand == "result":
        # An in-place op on a view prints the view's own node, for as long as something keeps that alive.
        is_written = any(write.node is save.node for write in tensor.storage.writes)
        on_view = is_written and (tensor.base is not None or True in _birth(tensor.storage, version).is_view)
        return [(name, save.shape) for name in (save.node.name, *["AsStridedBackward0"] * on_view)]
    if save.op == "unseen" and save.operand == "weight":
        return [(None, shapes.ANY), ("AsStridedBackward0" if is_current else "TBackward0", (None, None))]
    # Each write stands a new `Tensor` in for the same object, and `unsqueeze_` changes only the newest.
    newest = next((one.tensor for one in reversed(fault.writes) if one.tensor.base is tensor.base is None), tensor)
    shape = newest.shape if is_current else save.shape
    has_grad = save.producer is not None or (tensor.node is not None and tensor.requires_grad)
    # A detached tensor shares only the counter, so it gets a node from its own writes alone.
    tracked = [
        write.node.name
        for write in fault.writes
        if write.node and is_current and (not tensor.detached or write.tensor.site is tensor.site)
    ]
    has_grad = has_grad or bool(tracked)
    if not is_current:
        own = [(name, shape) for name in _producer_names(save)]
        if tensor.view_op == "unbind" and version < _ITERATES_BY_UNBIND_SINCE:
            own.insert(0, ("SelectBackward0", shape))
    elif tensor.base is not None and has_grad and not tensor.detached:
        own = [("AsStridedBackward0", shape)]
    else:
        names = (tracked[-1:] or [save.producer]) if tensor.detached else _last_tracked_names(fault)
        as_view = ["AsStridedBackward0"] if has_grad and not tensor.detached else names
        own = [
            (name, shape)
            for is_view in _birth(tensor.storage, version).is_view
            for name in (as_view if is_view else names)
        ]

    def inner(old_name: str, inner_shape: Shape) -> tuple[str | None, Shape]:
        return (None if not has_grad else "AsStridedBackward0" if is_current else old_name), inner_shape

    rank = shapes.rank(save.shape)
    if save.inner_view == "transposed":
        return [inner("TBackward0", shapes.with_rank(save.shape, 2)[::-1])]
    if save.inner_view == "flattened" and rank not in (1, 2):
        flat = inner("ViewBackward0", (shapes.product(save.shape[:-1] or (None,)), shapes.dimension(save.shape, -1)))
        forms = [flat, *own] if rank is None or not tensor.contiguous else [flat]
        if save.op != "matmul":
            return forms
        # Against another batch of matrices it keeps one batch dimension.
        matrices = shapes.with_rank(save.shape, rank or 3)
        batched = inner("ViewBackward0", (shapes.product(matrices[:-2]) if rank else None, *matrices[-2:]))
        is_batched = all(shapes.rank(one.shape) not in (1, 2) for one in save.node.saves)
        return [batched, *forms] if is_batched else [*forms, batched]
    if save.inner_view is not None and save.inner_view != "flattened":
        return [inner(UNKNOWN_NODE, shapes.ANY), *own]
    if save.op.startswith("conv") and save.operand == "input" and rank == int(save.op[-2]) + 1:
        return [inner("UnsqueezeBackward0", (1, *save.shape))]  # it is given a batch dimension
    is_widened = save.op == "conv1d" and version < _FUSES_CONVOLUTION_BIAS_SINCE  # it ran as a 2-D convolution
    if (is_widened or save.op in ("matmul", "instance_norm", "group_norm", "layer_norm")) and rank != 2:
        return [*own, inner(UNKNOWN_NODE, shapes.ANY)]  # these regroup their operands, depending on rank and release
    return own


def predict(fault: OverwrittenSave, version: Version) -> list[Prediction]:
    """The messages that the fault may raise, likeliest first."""
    save, backward = fault.save, fault.backward
    storage = save.tensor.storage
    expected = None
    if storage.first_version is not None and not storage.is_state and save.op != "unseen":
        least, most = _count(fault, [write for write in storage.writes if write.order < save.order], None)
        inner = _birth(storage, version).writes
        expected = least + inner[0], most + inner[1]
    writes = _count(fault, fault.writes, backward.site if backward else None)
    is_floating = save.tensor.node is not None or storage.role == "parameter"
    dtype = "floating" if is_floating else save.tensor.dtype
    return [
        Prediction(
            name if name in (None, UNKNOWN_NODE) else node_stem(name or ""), shape, dtype, expected, writes, name
        )
        for name, shape in dict.fromkeys(_forms(fault, version))
    ]


def message_of(predicted: Prediction, version: Version) -> str:
    """The part of torch's message that describes the tensor, with "?" for what the source does not tell."""

    def number(least: float, most: float) -> str:
        return str(int(least)) if least == most else "?"

    sizes = ", ".join("..." if length == shapes.MORE else str(length or "?") for length in predicted.shape)
    node = f", which is output 0 of {spell(predicted.name, version)}," if predicted.name else ""
    least, most = predicted.expected or (0, math.inf)
    now = number(least + predicted.writes[0], most + predicted.writes[1])
    tensor = f"[{predicted.dtype or '?'} tensor [{sizes}]]"
    return f"{tensor}{node} is at version {now}; expected version {number(least, most)} instead"
