"""The miniatures of the errors beside the overwritten save: the fault's own op, in a stock setting of its kind."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bot.autograd.ops import Op
from bot.model.kinds import Error, Kind
from bot.model.misuse import MisuseChain
from bot.replay.parts import Program, apply, call
from bot.replay.samples import SAMPLES


class Setting(NamedTuple):
    program: Program
    description: str  # with {} for the op


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0]


def _hooked(tensor: Tensor) -> Tensor:
    module = torch.nn.Identity()
    module.register_full_backward_hook(lambda *_: None)
    result: Tensor = module(tensor)
    return result


def _viewed_under(mode: Callable[[], Any], tensor: Tensor) -> Tensor:
    with mode():
        return tensor[:]


_VIEWS: dict[str | None, tuple[Callable[[Tensor], Tensor], str]] = {
    "pieces": (lambda tensor: tensor.chunk(2)[0], "a piece from `chunk`"),
    "function": (_Passes.apply, "a view from a custom Function"),
    "hook": (_hooked, "a view from a full backward hook"),
    "no_grad": (partial(_viewed_under, torch.no_grad), "a view taken under `no_grad`"),
    "inference_mode": (partial(_viewed_under, torch.inference_mode), "a view taken under `inference_mode`"),
}


def setting(chain: MisuseChain, op: Op) -> Setting | None:
    """None where op names are not enough to build one."""
    if chain.kind.error is Error.SECOND_BACKWARD:
        return Setting(partial(_twice, chain, op), "two backward passes through {}")
    if op.result != "inplace":
        return None
    if chain.kind.error is Error.LEAF_WRITE:
        return Setting(partial(_to_leaf, chain, op), f"{{}} on {'a view of ' * chain.is_indirect}a leaf")
    if chain.kind.error is Error.VIEW_WRITE and chain.maker in _VIEWS:
        target = "the base of " * chain.is_indirect + _VIEWS[chain.maker][1]
        return Setting(partial(_to_view, chain, op), f"{{}} on {target}")
    if chain.kind is Kind.INFERENCE_WRITE:
        return Setting(partial(_to_inference_tensor, op), "{} on an inference tensor")
    if chain.kind is Kind.EXPANDED_WRITE:
        return Setting(partial(_to_expanded, op), "{} on an expanded tensor")
    return None


def _leaf() -> Tensor:
    return torch.rand(4, 3).add(0.1).requires_grad_()


def _twice(chain: MisuseChain, op: Op) -> list[Tensor]:
    wanted = chain.needs_grad & op.differentiable or op.differentiable
    leaves = SAMPLES[op.name].tensors()
    tensors = {name: [one.requires_grad_(name in wanted).clone() for one in group] for name, group in leaves.items()}
    result = call(SAMPLES[op.name], tensors)
    for _ in range(2):  # with no loss on top, so that only this op can have been freed
        torch.autograd.backward(result, torch.ones_like(result))
    return []


def _to_leaf(chain: MisuseChain, op: Op) -> list[Tensor]:
    apply(op.name, op, _leaf()[:] if chain.is_indirect else _leaf())
    return []


def _to_view(chain: MisuseChain, op: Op) -> list[Tensor]:
    base = _leaf().clone()
    view = _VIEWS[chain.maker][0](base)
    apply(op.name, op, base if chain.is_indirect else view)
    return [view * 2]


def _to_inference_tensor(op: Op) -> list[Tensor]:
    with torch.inference_mode():
        tensor = torch.rand(4, 3)
    with torch.no_grad():
        apply(op.name, op, tensor)
    return []


def _to_expanded(op: Op) -> list[Tensor]:
    # Repeated along both axes, since an indexed write takes one row.
    written, _ = apply(op.name, op, _leaf().sum().expand(4, 3))
    torch.autograd.backward(written.sum())  # some masked writes fail only here
    return []
