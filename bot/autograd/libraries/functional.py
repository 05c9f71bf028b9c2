"""Functions of torch that leave their row of the op table when they are given a certain argument."""

from __future__ import annotations

from functools import partial
from typing import Final

from bot.autograd import functions, graph, shapes
from bot.autograd.events import Tensor
from bot.autograd.libraries import summaries
from bot.autograd.recorder import Recorder, native
from bot.engine.values import Args, Const, Keywords, Seq, Value, constant

# The position and name of that argument, and the function of torch's summary that then stands for the op.
_OPTIONS: Final = {
    "embedding": (3, "max_norm", "_renormed_embedding"),
    "embedding_bag": (3, "max_norm", "_renormed_embedding_bag"),
    "gumbel_softmax": (2, "hard", "_gumbel_softmax"),
    "instance_norm": (1, "running_mean", "_tracked_instance_norm"),
    "kl_div": (5, "log_target", "_kl_div"),
    **{f"max_pool{rank}d": (6, "return_indices", f"max_pool{rank}d_with_indices") for rank in (1, 2, 3)},
    **{f"adaptive_max_pool{n}d": (2, "return_indices", f"adaptive_max_pool{n}d_with_indices") for n in (1, 2, 3)},
}


def _by_option(name: str, vm: Recorder, args: Args, keywords: Keywords) -> Value:
    position, option, stand_in = _OPTIONS[name]
    given = args[position] if len(args) > position else keywords.get(option)
    if given is None or (isinstance(given, Const) and not given.value):
        return functions.call_op(vm, name, args, keywords)
    summary = summaries.summarised(vm, "torch", stand_in)
    assert summary is not None
    return vm.call(summary, args, keywords)


for _name in _OPTIONS:
    native(f"torch.nn.functional.{_name}")(partial(_by_option, _name))


@native("torch.einsum torch.functional.einsum")
def _einsum(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Of one operand it takes a sum, or else a view: a permutation or a diagonal."""
    equation = constant(args[0]) if len(args) == 2 else None
    operand = args[-1] if args else None
    if isinstance(operand, Seq) and len(operand.items) == 1:
        operand = operand.items[0]
    if not isinstance(equation, str) or "," in equation or not isinstance(operand, Tensor):
        return functions.call_op(vm, "einsum", args, keywords)
    given, arrow, kept = equation.replace(" ", "").partition("->")
    letters = given.replace(".", "")
    is_diagonal = len(set(letters)) < len(letters)
    shape = shapes.RULES["einsum"](operand.shape, {"0": equation}, [])
    if set(given) <= set(kept) if arrow else not is_diagonal:
        return graph.view(vm, operand, "diagonal" if is_diagonal else "permute", "PermuteBackward0", shape, False)
    total = graph.copy(vm, operand, "SumBackward1")
    total.shape = shape
    return total


@native("intrinsic.on_cpu")
def _on_cpu(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return Const(vm.context.device == "cpu")


@native("intrinsic.since")
def _since(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return Const(vm.context.versions[0] >= tuple(constant(part) for part in args))
