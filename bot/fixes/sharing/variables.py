"""Which names of a function are its own, and which of those other code can read."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from bot.fixes.sharing.calls import CONSUMERS
from bot.fixes.syntax import FUNCTIONS, dotted, in_scope, parameter_names

_SEE_EVERY_NAME: Final = frozenset({"locals", "globals", "vars", "eval", "exec"})
_NESTED: Final = (*FUNCTIONS, ast.Lambda, ast.ClassDef)


class Variables(NamedTuple):
    local: frozenset[str]
    captured: dict[str, ast.AST]  # with the place that reads it at a time that we do not know


def _local_names(scope: ast.AST) -> frozenset[str]:
    parts = list(in_scope(scope))
    stored = {part.id for part in parts if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load)}
    outer = {name for part in parts if isinstance(part, ast.Global | ast.Nonlocal) for name in part.names}
    return frozenset((stored | parameter_names(scope)) - outer)


def _free_names(scope: ast.AST) -> Iterator[ast.Name]:
    own = frozenset() if isinstance(scope, ast.ClassDef) else _local_names(scope)
    for part in in_scope(scope):
        nested = (child for child in ast.iter_child_nodes(part) if isinstance(child, _NESTED))
        names = [part] if isinstance(part, ast.Name) else [name for child in nested for name in _free_names(child)]
        yield from (name for name in names if name.id not in own)


def variables_of(scope: ast.AST) -> Variables:
    local, captured = _local_names(scope), dict[str, ast.AST]()
    for part in in_scope(scope):
        name = dotted(part.func) if isinstance(part, ast.Call) else None
        if isinstance(part, ast.Call) and name in _SEE_EVERY_NAME and (name != "vars" or not part.args):
            captured.update(dict.fromkeys(local, part))
        for child in ast.iter_child_nodes(part):
            if isinstance(child, _NESTED):
                captured.update((one.id, one) for one in _free_names(child))
            elif isinstance(child, ast.GeneratorExp) and name not in CONSUMERS:
                captured.update((one.id, one) for one in ast.walk(child) if isinstance(one, ast.Name))
    return Variables(local, captured)
