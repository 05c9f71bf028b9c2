"""A quick look at syntax for code that may write in place. It only chooses where to start; it blames nothing."""

from __future__ import annotations

import ast
import re
from typing import Final

MAY_WRITE: Final = re.compile(r"[-+*/]= |[-+*/]=\w|\] *= |[a-z]_\(|inplace|\(True\)|, *True\)")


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
