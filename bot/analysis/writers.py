"""A quick look at syntax for code that may write in place. It only chooses where to start; it blames nothing."""

from __future__ import annotations

import ast
import re
from itertools import islice
from typing import Final

MAY_WRITE: Final = re.compile(r"[-+*/]= |[-+*/]=\w|\] *= |[a-z]_\(|inplace|\(True\)|, *True\)")
_WRITES_ITSELF: Final = re.compile(r"[-+*/]=|\] *=[^=]|[a-z]_\(")
_SETS_UP: Final = ("__init__", "init_", "_init", "reset_param", "_make", "make_")
_AUGMENTED: Final = re.compile(r"(?<=[\w\]]) ?[-+*/]= ?(?:[a-zA-Z(]|\d[.e])")
_ACTIVATION: Final = re.compile(r"relu|act|sigmoid|tanh|softmax|exp\(")
_OTHER_WRITES: Final = ("] = ", "Dropout(")
_METHODS: Final = ("squeeze", "add", "sub", "mul", "div", "clamp", "masked_fill", "scatter", "index_add", "sigmoid")


def suspicion(text: str, activation: str = "") -> int:
    """Orders files: 2 where an augmented assignment follows an activation, 1 for any other likely write.

    If the message names the `activation`, the others count for nothing.
    """
    writes = [match.start() for match in islice(_AUGMENTED.finditer(text), 200)]
    for start in writes:
        *earlier, line = text[max(start - 400, 0) : start].split("\n")
        assigned = [before for before in earlier if before.strip().startswith(f"{line.strip()} = ")]
        found = _ACTIVATION.findall(assigned[-1].lower()) if assigned else []
        if found and (not activation or "act" in found or activation in found):
            return 2
    has_method = "_(" in text and any(text.count(f"{name}_(") > text.count(f"data.{name}_(") for name in _METHODS)
    return bool(writes) or has_method or any(mark in text for mark in _OTHER_WRITES)


def writes_in_forward(text: str) -> bool:
    """Whether a class with a `forward` seems to write outside its constructor. It spares parsing most files."""
    for body in text.split("\nclass "):
        methods = body.split("def ")[1:] if "def forward" in body else ()
        if any(_WRITES_ITSELF.search(method) for method in methods if not method.startswith(_SETS_UP)):
            return True
    return False


def _suits_plain_values(operand: ast.expr) -> bool:
    """A whole number is added to a counter, and a string to a message."""
    if isinstance(operand, ast.Constant):
        return not isinstance(operand.value, float)
    return isinstance(operand, ast.List | ast.JoinedStr)


def may_write(definition: ast.AST, flags: bool = True) -> bool:
    for node in ast.walk(definition):
        if isinstance(node, ast.AugAssign) and not _suits_plain_values(node.value):
            return True
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            if not (isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)):
                return True
        elif isinstance(node, ast.Attribute) and node.attr.endswith("_") and not node.attr.endswith("__"):
            if getattr(node.value, "attr", getattr(node.value, "id", "")) not in ("init", "data"):
                return True
        elif flags and isinstance(node, ast.keyword) and node.arg == "inplace":
            return True
    return False
