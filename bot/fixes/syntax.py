"""Questions about syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.fixes.edits import Position

Located = ast.expr | ast.stmt | ast.keyword
FUNCTIONS: Final = (ast.FunctionDef, ast.AsyncFunctionDef)
SIMPLE_STATEMENTS: Final = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)


def start_of(node: Located) -> Position:
    return node.lineno, node.col_offset


def end_of(node: Located) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def contains(outer: Located, inner: Located) -> bool:
    return start_of(outer) <= start_of(inner) and end_of(inner) <= end_of(outer)


def dotted(node: ast.AST | None) -> str | None:
    """ "self.net.weight" for a name or a chain of attributes, and None for anything else."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def called_name(node: ast.AST | None) -> str:
    """The last part of a call's function: "step" for `self.optimizer.step()`."""
    func = node.func if isinstance(node, ast.Call) else None
    return func.attr if isinstance(func, ast.Attribute) else func.id if isinstance(func, ast.Name) else ""


def receiver_of(node: ast.AST | None) -> ast.expr | None:
    return node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def keyword_of(call: ast.Call, name: str | None) -> ast.keyword | None:
    return next((keyword for keyword in call.keywords if keyword.arg == name), None)


def is_repeatable(node: ast.expr) -> bool:
    """Evaluating it twice does what evaluating it once does."""
    effects = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
    return not any(
        isinstance(part, effects) or (isinstance(part, ast.Call) and dotted(part.func) not in ("len", "str", "int"))
        for part in ast.walk(node)
    )


def targets_of(statement: ast.AST) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        return statement.targets
    return [statement.target] if isinstance(statement, ast.AnnAssign | ast.AugAssign) else []


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all inside it, but not the bodies of nested functions and classes."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield from in_scope(child)


def bound_names(node: ast.AST) -> set[str]:
    """The variables and attributes that it assigns or deletes."""
    own = {name for loop in in_scope(node) if isinstance(loop, ast.comprehension) for name in ast.walk(loop.target)}
    return {
        name
        for part in in_scope(node)
        if isinstance(part, ast.Name | ast.Attribute) and not isinstance(part.ctx, ast.Load) and part not in own
        if (name := dotted(part))
    }


def bindings(scope: ast.AST) -> Iterator[tuple[str | None, ast.expr | None]]:
    """Each name that is assigned or has a default, with the expression that it gets."""
    for part in ast.walk(scope):
        if isinstance(part, ast.arguments):
            positional = zip([*part.posonlyargs, *part.args][::-1], part.defaults[::-1], strict=False)
            named = zip(part.kwonlyargs, part.kw_defaults, strict=True)
            yield from ((parameter.arg, default) for parameter, default in (*positional, *named))
        elif isinstance(part, ast.Assign | ast.AnnAssign):
            for target in targets_of(part):
                names, values = getattr(target, "elts", [target]), getattr(part.value, "elts", [part.value])
                yield from zip(map(dotted, names), values if names != [target] else [part.value], strict=False)


def can_be_plain(value: ast.expr | None) -> bool:
    if isinstance(value, ast.IfExp):
        return can_be_plain(value.body) or can_be_plain(value.orelse)
    if isinstance(value, ast.Call) and dotted(value.func) in ("max", "min"):
        return any(map(can_be_plain, value.args))
    return isinstance(value.operand if isinstance(value, ast.UnaryOp) else value, ast.Constant)


def changed_names(node: ast.AST) -> set[str]:
    """The names that it binds, and those whose container or tensor it changes in place."""
    names: set[str | None] = {*bound_names(node)}
    for part in in_scope(node):
        method = called_name(part)
        if isinstance(part, ast.Subscript) and not isinstance(part.ctx, ast.Load):
            names.add(dotted(part.value))
        elif method in ("append", "extend", "insert", "pop", "update", "clear") or method.endswith("_"):
            names.add(dotted(receiver_of(part)))
    return {name for name in names if name}


def read_names(node: ast.AST) -> set[str]:
    """The variables and attributes that it reads, each with the shorter chains that lead to it."""
    parts = list(ast.walk(node))
    read = [part for part in parts if isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Load)]
    updated = [part.target for part in parts if isinstance(part, ast.AugAssign)]
    return {name for part in (*read, *updated) if (name := dotted(part))}


def parameter_names(definition: ast.AST) -> set[str]:
    if not isinstance(definition, (*FUNCTIONS, ast.Lambda)):
        return set()
    return {part.arg for part in ast.walk(definition.args) if isinstance(part, ast.arg)}


def can_assign(definition: ast.AST, target: ast.expr) -> bool:
    """Assigning it here changes the variable that is read here, and does not make a new local one."""
    if isinstance(target, ast.Name) and isinstance(definition, FUNCTIONS):
        return target.id in parameter_names(definition) | bound_names(definition)
    return isinstance(target, ast.Name | ast.Attribute) and dotted(target) is not None


def leaves_early(node: ast.AST) -> bool:
    """Whether control can jump out of it, past the statements that follow."""
    if isinstance(node, ast.For | ast.While):
        return any(isinstance(part, ast.Return) for part in in_scope(node))
    children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, FUNCTIONS))
    return isinstance(node, ast.Return | ast.Break | ast.Continue) or any(map(leaves_early, children))
