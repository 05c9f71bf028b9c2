"""A quick look at syntax for code that may write in place. It only chooses where to start; it blames nothing."""

from __future__ import annotations

import ast
import re
from itertools import islice
from typing import Final

MAY_WRITE: Final = re.compile(r"[-+*/]= |[-+*/]=\w|\] *= |[a-z]_\(|inplace|\(True\)|, *True\)")
_AUGMENTED: Final = re.compile(r" [-+*/]= [a-zA-Z(]")
_ACTIVATION: Final = re.compile(r"(?i)relu|act|sigmoid|tanh|softmax|exp\(")
_OTHER_WRITES: Final = ("squeeze_(", "] = ", "Dropout(")


def suspicion(text: str) -> int:
    """Orders files: 2 where an augmented assignment follows an activation, 1 for any other likely write."""
    writes = [match.start() for match in islice(_AUGMENTED.finditer(text), 200)]
    for start in writes:
        *earlier, line = text[max(start - 400, 0) : start].split("\n")
        assigned = [before for before in earlier if before.strip().startswith(f"{line.strip()} = ")]
        if assigned and _ACTIVATION.search(assigned[-1]):
            return 2
    return bool(writes) or any(mark in text for mark in _OTHER_WRITES)


def may_write(definition: ast.AST, flags: bool = True) -> bool:
    for node in ast.walk(definition):
        if isinstance(node, ast.AugAssign) and not isinstance(node.value, ast.Constant | ast.List | ast.JoinedStr):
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
