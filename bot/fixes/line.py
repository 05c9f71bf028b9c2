"""A fix from the syntax of one line, for a write that a run-time trace names and the analysis did not reach."""

from __future__ import annotations

import ast
from typing import Final

from bot.fixes import rewrites
from bot.fixes.editor import Editor
from bot.fixes.edits import Unfit, apply
from bot.fixes.plan import Plan
from bot.fixes.request import Refusal
from bot.fixes.search import fix_from
from bot.fixes.syntax import (
    SIMPLE_STATEMENTS,
    called_name,
    dotted,
    end_of,
    in_scope,
    keyword_of,
    parameter_names,
    read_names,
    start_of,
    targets_of,
)
from bot.fixes.verify import parses_as_well
from bot.model.diagnosis import Fix
from bot.model.kinds import Strategy
from bot.source import SourceTree

_UNCHECKED: Final = (
    "This edit rests on the traced line alone. Any other name, view or caller that shares the tensor "
    "no longer sees the write: check that none relies on it."
)
_REFUSAL: Final = Refusal(
    "The traced line alone does not show an edit that is sound. "
    "Make the write on a clone, or move it to after `backward()`."
)


def _is_a_side_effect(editor: Editor, statement: ast.stmt, holder: ast.expr) -> bool:
    """Updates of state, of a loop's items or of a procedure's argument are lost on a copy."""
    name, scope = dotted(holder), editor.scope_of(statement)
    if name is None or "." in name:
        return True
    for outer in editor.outwards(statement):
        headers = [*getattr(outer, "decorator_list", ()), *(item.context_expr for item in getattr(outer, "items", ()))]
        if any("no_grad" in editor.text(header) for header in headers):
            return True
        if isinstance(outer, ast.For) and name in map(dotted, ast.walk(outer.target)):
            return True
    returns = any(isinstance(part, ast.Return) and part.value for part in in_scope(scope))
    later = (part for part in in_scope(scope) if isinstance(part, ast.Name) and start_of(part) > end_of(statement))
    is_used = name in map(dotted, later) or isinstance(statement, ast.Return)
    return not is_used or (name in parameter_names(scope) and not returns)


def _flagged_call(editor: Editor, call: ast.Call) -> ast.Call | None:
    """The call itself if it has the flag, or the one constructor of the module that it calls."""
    scope = next((outer for outer in editor.outwards(call) if isinstance(outer, ast.ClassDef)), editor.module)
    name, parts = dotted(call.func), list(ast.walk(scope))
    made = [part.value for part in parts if isinstance(part, ast.Assign) and name in map(dotted, part.targets)]
    bare = (part.value for part in parts if isinstance(part, ast.Expr) and isinstance(part.value, ast.Call))
    found = made[0] if name and len(made) == 1 else call
    if not isinstance(found, ast.Call) or any(dotted(other.func) == name for other in bare):
        return None
    keyword = keyword_of(found, "inplace")
    return found if keyword and getattr(keyword.value, "value", None) is True else None


def _plan(editor: Editor, statement: ast.stmt) -> Plan:
    calls = [part for part in ast.walk(statement) if isinstance(part, ast.Call)]
    methods = [call for call in calls if rewrites.is_in_place_call(call) and called_name(call) != "requires_grad_"]
    target = next(iter(targets_of(statement)), None)
    holder: ast.expr
    if isinstance(target, ast.Subscript):
        holder = target.value
        # The statement might save the very tensor that it writes, and the holder might be a list.
        is_tensor_index = isinstance(target.slice, ast.Tuple | ast.Compare)
        if not is_tensor_index or dotted(holder) in read_names(getattr(statement, "value", statement)):
            raise Unfit
        plan = Plan(
            Strategy.CLONE_BEFORE_WRITE, [rewrites.cloned_first(editor, statement, holder)], rewrites.CLONE_FIRST
        )
    elif isinstance(statement, ast.AugAssign):
        holder = statement.target
        plan = Plan(Strategy.OUT_OF_PLACE, rewrites.spelled_out(editor, statement), rewrites.OUT_OF_PLACE)
    elif methods:
        first = min(methods, key=end_of)
        holder, last = rewrites.chain_of(editor, first)
        is_rebound = isinstance(editor.parent(last), ast.Expr | ast.Return) or dotted(target) == dotted(holder)
        if not is_rebound:
            raise Unfit
        plan = Plan(Strategy.OUT_OF_PLACE, rewrites.without_underscore(editor, first), rewrites.OUT_OF_PLACE)
    else:
        flagged = [found for call in calls if (found := _flagged_call(editor, call))]
        if len(flagged) != 1:
            raise Unfit
        keyword = keyword_of(flagged[0], "inplace")
        assert keyword is not None
        return Plan(Strategy.DROP_FLAG, [editor.replace(keyword.value, "False")], rewrites.DROP_FLAG)
    if _is_a_side_effect(editor, statement, holder):
        raise Unfit
    return plan


def statement_at(editor: Editor, line: int) -> ast.stmt | None:
    """The simple statement on a line, unless the line has several."""
    simple = (part for part in ast.walk(editor.module) if isinstance(part, SIMPLE_STATEMENTS))
    statements = [part for part in simple if part.lineno <= line <= end_of(part)[0]]
    return statements[0] if len(statements) == 1 else None


def fix_line(tree: SourceTree, path: str, line: int) -> Fix | Refusal:
    try:
        editor = Editor(tree, path)
        statement = statement_at(editor, line)
        if statement is None:
            return _REFUSAL
        plan = _plan(editor, statement)
        patched = tree.with_files(apply(tree, plan.edits))
    except Unfit:
        return _REFUSAL
    return fix_from(tree, patched, [plan], [_UNCHECKED]) if parses_as_well(tree, patched, path) else _REFUSAL
