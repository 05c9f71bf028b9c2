"""The steps of a miniature: a saver, views and writes, each a sample fitted to the tensor at hand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from bot.autograd.ops import Op
from bot.model.kinds import Chain
from bot.replay.samples import SAMPLES, Sample
from bot.replay.samples.model import Operand

Tensors = dict[str, list[Tensor]]
Program = Callable[[], list[Tensor]]  # returns the values, gradients or weights to compare

# Arguments that keep every element of a [1, N] row in order, so that the view can take its old shape again.
_WHOLE_ROW: Mapping[str, Any] = {
    **dict.fromkeys(("dim", "start", "index"), 0),
    **dict.fromkeys(("length", "chunks", "sections"), 1),
    **dict.fromkeys(("shape", "size", "sizes"), (1, -1)),
    "split_sizes": (1,),
}
# Arguments that are valid at any rank.
_ANY_RANK: Mapping[str, Any] = {"dim": 0, "dim1": -1, "axis1": -1}
# Without the underscore a comparison leaves the graph, and as_strided reads memory that may be laid out differently.
_NO_TWIN = ("eq_", "ne_", "lt_", "le_", "gt_", "ge_", "as_strided_")


@dataclass(frozen=True)
class Miniature:
    broken: Program
    fixed: Program | None = None  # None: the strategy has no counterpart here
    reference: Program | None = None
    reference_name: str = ""


def make_leaves(chain: Chain, op: Op, also: str | None = None) -> Tensors:
    """The saver's operands. Those that the chain names, and `also`, require grad."""
    wanted = (chain.needs_grad | {also}) & op.differentiable
    tensors = SAMPLES[op.name].tensors()
    return {name: [tensor.requires_grad_(name in wanted) for tensor in group] for name, group in tensors.items()}


def call(sample: Sample, tensors: Tensors) -> Tensor:
    return sample.main_item(sample.call(tensors))


def score(tensor: Tensor) -> Tensor:
    """A loss that saves nothing of `tensor`. Unequal weights keep softmax's gradient from being zero."""
    dense = tensor.to_dense() if tensor.is_sparse else tensor
    total = (dense * torch.linspace(0.5, 1.5, dense.numel()).view(dense.shape)).sum()
    return total.real + total.imag if total.is_complex() else total


def viewed(tensor: Tensor, views: Sequence[str], *, narrow: bool = False) -> Tensor:
    """`tensor` seen through each view op in turn, in its own shape. With `narrow`, indexing takes only a part."""
    for name in views:
        if name == "getitem":
            tensor = tensor[-1:] if narrow and tensor.dim() else tensor[...]
            continue
        sample = SAMPLES[name]
        if name == "diagonal":
            row = tensor.view(1, 1, -1)
        else:
            row = tensor.view(1, -1)
            sample = sample.having({key: _WHOLE_ROW[key] for key in sample.arguments if key in _WHOLE_ROW})
        tensor = call(sample, {operand: [row] for operand in sample.operands}).view(tensor.shape)
    return tensor


def out_of_place(write: str) -> str | None:
    """The op that returns what this one writes."""
    head, dot, variant = write.partition(".")
    if head in _NO_TWIN:
        return None
    twin = SAMPLES.get(head.removesuffix("_") + dot + variant)
    return twin.name if twin and head.endswith("_") and twin.params == SAMPLES[write].params else None


def apply(name: str, op: Op, target: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Calls the writer `op`, or its twin `name`, on `target`. Also returns the new operands that require grad."""
    sample = _fitted(SAMPLES[name], target)
    tensors = sample.tensors()
    first, *others = sample.operands
    leaves = []
    for operand in others:
        if tensors[operand][0].is_floating_point() or op.name.startswith("bitwise"):
            tensors[operand] = [tensor.to(target.dtype) for tensor in tensors[operand]]
        if operand in op.differentiable and target.is_floating_point() and torch.is_grad_enabled():
            leaves += [tensor.requires_grad_() for tensor in tensors[operand]]
    return call(sample, {**tensors, first: [target]}), leaves


def _fitted(sample: Sample, target: Tensor) -> Sample:
    shape = tuple(target.shape)
    if sample.name == "setitem" and not shape:
        sample = replace(sample, function=_assign_all)
    fitted: dict[str, Any] = {key: _ANY_RANK[key] for key in sample.arguments if key in _ANY_RANK}
    for key, value in sample.arguments.items():
        if key == "index":
            # Position 0 exists in every shape.
            positions = shape[:1] if sample.name.startswith("index_") else shape
            fitted[key] = Operand((positions,), lambda values: values.long())
        elif isinstance(value, Operand) and not value.is_list and value.shapes != ((),):
            one_row = sample.name in ("setitem", "index_put_", "index_put") and key != "input"
            fitted[key] = replace(value, shapes=(shape[1:] if one_row else shape,))
        elif isinstance(value, float) and not target.is_floating_point():
            fitted[key] = True
    return sample.having(fitted)


def _assign_all(target: Tensor, value: Tensor) -> Tensor:
    target[...] = value
    return target
