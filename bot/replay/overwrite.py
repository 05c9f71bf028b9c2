"""The miniature of a fault in which tensor ops overwrite a saved tensor."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from bot.autograd.ops import Op
from bot.model.kinds import Chain, Strategy
from bot.replay.parts import Miniature, apply, call, make_leaves, out_of_place, score, viewed
from bot.replay.samples import SAMPLES

_OUT_OF_PLACE = (Strategy.OUT_OF_PLACE, Strategy.DROP_FLAG)


def miniature(chain: Chain, saver: Op, ops: Mapping[str, Op], strategy: Strategy | None) -> Miniature:
    run = partial(_run, chain, saver, ops)
    broken = partial(run, None, saver_only=True)
    if not _has_counterpart(chain, strategy):
        return Miniature(broken)

    def reference() -> list[Tensor]:
        # allow_mutation_on_saved_tensors does the same lazily, but misses writes through a slice with an offset.
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda copy: copy):
            return run(None)

    return Miniature(broken, partial(run, strategy), reference, "the original chain with every saved tensor copied")


def _has_counterpart(chain: Chain, strategy: Strategy | None) -> bool:
    if strategy in _OUT_OF_PLACE:
        return all(map(out_of_place, chain.writes))
    if strategy is Strategy.REORDER:
        return not chain.tracked  # a tracked write is part of the forward pass, and cannot wait for backward
    if strategy is Strategy.CLONE_SAVED and chain.saved.startswith("running_"):
        return False  # right in eval mode and wrong in training, and a chain does not say which it is
    return strategy in (Strategy.CLONE_BEFORE_WRITE, Strategy.CLONE_SAVED)


def _run(
    chain: Chain, saver: Op, ops: Mapping[str, Op], strategy: Strategy | None, *, saver_only: bool = False
) -> list[Tensor]:
    """With `saver_only`, backward leaves the writes' own nodes out, so that an error can only be the saver's."""
    result, bases, leaves = _save(chain, saver, strategy)
    values = [result.detach().clone()]
    loss = score(result)
    if strategy is Strategy.REORDER:
        loss.backward()  # type: ignore[no-untyped-call]
    for base in bases:
        with torch.set_grad_enabled(chain.tracked):
            written, operands = _write(chain, ops, base, strategy)
        values.append(written.detach())
        if chain.tracked and not saver_only and all(ops[write].differentiable for write in chain.writes):
            loss = loss + score(written)
            leaves += operands
    if strategy is not Strategy.REORDER:
        loss.backward()  # type: ignore[no-untyped-call]
    return values + [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]


def _save(chain: Chain, saver: Op, strategy: Strategy | None) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Runs the saver. Returns its result, the tensors that own the saved memory, and the leaves."""
    leaves = make_leaves(chain, saver)
    tensors = {name: [leaf.clone() for leaf in group] for name, group in leaves.items()}
    # What an in-place op saves as its result is its first operand.
    holder = saver.operands[0] if chain.saved == "result" and saver.result == "inplace" else chain.saved
    bases = tensors.get(holder, [])
    if bases:
        tensors[holder] = [viewed(base, chain.views_to_saved) for base in bases]
    if strategy is Strategy.CLONE_SAVED and chain.saved != "result":
        tensors[holder] = [tensor.clone() for tensor in tensors[holder]]
    result = call(SAMPLES[saver.name], tensors)
    bases = bases or [result]
    if strategy is Strategy.CLONE_SAVED and chain.saved == "result":
        bases = [base.clone() for base in bases]
    return result, bases, [leaf for group in leaves.values() for leaf in group if leaf.requires_grad]


def _write(chain: Chain, ops: Mapping[str, Op], base: Tensor, strategy: Strategy | None) -> tuple[Tensor, list[Tensor]]:
    target = viewed(
        base.clone() if strategy is Strategy.CLONE_BEFORE_WRITE else base, chain.views_to_written, narrow=True
    )
    leaves: list[Tensor] = []
    for position, write in enumerate(chain.writes):
        name = write
        if strategy in _OUT_OF_PLACE:
            name = out_of_place(write) or write
        elif position and strategy in (Strategy.CLONE_BEFORE_WRITE, Strategy.CLONE_SAVED):
            target = target.clone()  # the write before may have saved its own result, and a fix covers that too
        target, operands = apply(name, ops[write], target)
        target = target.to(base.dtype)  # logical_not() returns booleans where logical_not_() keeps the dtype
        leaves += operands
    return target, leaves
