"""What torch's own functions and methods do with the memory of their arguments."""

from __future__ import annotations

import ast
from typing import Final

from bot.autograd import tensors
from bot.autograd.ops import lookup
from bot.fixes.sharing.shares import FRESH, Mark, Share, union
from bot.fixes.sharing.tracker import Tracker
from bot.fixes.syntax import keyword_of
from bot.model.versions import CURRENT_TORCH

METADATA: Final = frozenset({"shape", "size", "dim", "ndim", "ndimension", "device", "dtype", "numel", "is_cuda"})
_GIVE_NUMBERS: Final = METADATA | frozenset(
    ["item", "tolist", "nelement", "get_device", "element_size", "is_floating_point", "is_tensor", "backward"]
)
_CASTS: Final = ("float", "half", "double", "bfloat16", "long", "int", "bool", "byte", "short", "char", "type")
# The table has most of these as making new memory, which they do unless there is nothing to change.
MAY_RETURN_INPUT: Final = frozenset(
    [*_CASTS, "to", "cpu", "cuda", "numpy", "einsum", "to_dense", "conj_physical", "as_tensor", "from_numpy"]
).union(["Variable", "Tensor", "FloatTensor", "requires_grad_", "detach_"])
_NAMESPACES: Final = ("torch.", "nn.functional.", "functional.", "autograd.", "cuda.")


def op_name(dotted: str) -> str:
    for namespace in _NAMESPACES:
        dotted = dotted.removeprefix(namespace)
    return dotted


def is_modelled(name: str) -> bool:
    is_listed = name in _GIVE_NUMBERS or name in MAY_RETURN_INPUT or lookup(name, CURRENT_TORCH) is not None
    return is_listed or tensors.creator(name) is not None


def _may_be_in_place(call: ast.Call, parameters: tuple[str, ...], is_method: bool) -> bool:
    keyword = keyword_of(call, "inplace")
    flags = [keyword.value] if keyword else []
    if "inplace" in parameters:
        if keyword_of(call, None):
            return True
        flags += call.args[parameters.index("inplace") - is_method :][:1]
    return any(not isinstance(flag, ast.Constant) or flag.value for flag in flags)


def apply(
    walk: Tracker, call: ast.Call, name: str, args: list[Share], keywords: dict[str, Share], is_method: bool
) -> Share:
    """A method's receiver is the first of the arguments."""
    walk.tensors.add(call)
    walk.pieces.update([call] if name in ("chunk", "split", "unbind") else ())
    op = lookup(name, CURRENT_TORCH)
    first = args[0] if args else union(list(keywords.values()))
    if "out" in keywords:
        walk.write(keywords["out"], call)
        return keywords["out"]
    if op and (op.result == "inplace" or _may_be_in_place(call, op.params, is_method)):
        walk.write(first, call)
        return first
    if name in _GIVE_NUMBERS or (name == "einsum" and len(args) > 2):
        return FRESH
    if name in ("einsum", "broadcast_tensors", "meshgrid"):
        return union(args) - {Mark.CONTAINER}
    if name in MAY_RETURN_INPUT or "dropout" in name or (op and op.result != "fresh"):
        # `Tensor(2, 3)` and `Tensor([x])` copy.
        return FRESH if name.endswith("Tensor") and Mark.CONTAINER in first else first
    return FRESH
