"""A patch from syntax alone, for a write at which the traceback ends and which no run bore out."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.fixes import rewrites
from bot.fixes.editor import Editor
from bot.fixes.edits import Unfit
from bot.fixes.line import statement_at
from bot.fixes.plan import Plan
from bot.fixes.search import fix_from, patched_with
from bot.fixes.syntax import bindings, dotted, end_of, in_scope, start_of, targets_of
from bot.fixes.writes import diverting, overlap, untracked
from bot.fixes.writes.diverting import outside_loops, root_of
from bot.model.diagnosis import Fix
from bot.model.kinds import Error, Kind, Strategy
from bot.source import SourceTree

_UNCHECKED: Final = "This edit rests on the traceback and on the text of this function alone."
_MAY_BE_SHARED: Final = "A caller, view or other name that shares the tensor no longer sees the write."
_NO_GRADIENT: Final = "Whatever computes the written values gets no gradient through the write."
_OF_TENSORS: Final = frozenset({"size", "device", "dim", "to", "view", "permute", "unsqueeze", "contiguous"})


def _written(editor: Editor, statement: ast.stmt) -> ast.expr | None:
    """What the statement writes to, if that is all that it does."""
    call, targets = getattr(statement, "value", None), targets_of(statement)
    if isinstance(statement, ast.Expr) and isinstance(call, ast.Call) and rewrites.is_in_place_call(call):
        is_flag = dotted(call.func) and editor.text(call.func).endswith(("requires_grad_", "detach_"))
        return None if is_flag or rewrites.is_functional(call) else rewrites.chain_of(editor, call)[0]
    is_write = len(targets) == 1 and (isinstance(statement, ast.AugAssign) or isinstance(targets[0], ast.Subscript))
    return targets[0] if is_write else None


def _is_an_edit(editor: Editor, statement: ast.stmt) -> bool:
    """A step along a `.grad`, or a write to what a module keeps, in its constructor or to torch's own parameters."""
    written, function = _written(editor, statement), getattr(editor.scope_of(statement), "name", "")
    attribute = getattr(written and root_of(written), "attr", None)
    parts = list(ast.walk(statement))
    if written is None or function == "forward" or any(dotted(one) == "torch.autograd" for one in parts):
        return False
    is_step = any(isinstance(one, ast.Attribute) and one.attr == "grad" for one in parts)
    return is_step or attribute in ("weight", "bias") or (attribute is not None and function == "__init__")


def _under_no_grad(editor: Editor, statement: ast.stmt) -> Plan:
    alike = [one for one in editor.block_of(statement) if _is_an_edit(editor, one)]
    edits = untracked.wrapped(editor, untracked.run_around(editor, statement, alike, lifts=False))
    return Plan(Strategy.NO_GRAD, edits, untracked.SUMMARY, (_NO_GRADIENT,))


def _is_working_tensor(editor: Editor, statement: ast.stmt, name: str) -> bool:
    """A `forward` goes on with it, uses it as a tensor, and has not taken it from an attribute, item or loop."""
    scope = editor.scope_of(statement)
    parts = list(in_scope(scope))
    loops = (part for part in parts if isinstance(part, ast.For))
    values = (value for bound, value in bindings(scope) if bound == name)
    attributes = {part.attr for part in parts if isinstance(part, ast.Attribute) and dotted(part.value) == name}
    later = (part for part in parts if isinstance(part, ast.Name) and start_of(part) > end_of(statement))
    return (
        getattr(scope, "name", "") == "forward"
        and not any(name in map(dotted, ast.walk(loop.target)) for loop in loops)
        and not any(isinstance(value, ast.Attribute) for value in values)
        and "grad" not in attributes
        and not attributes.isdisjoint(_OF_TENSORS)
        and any(part.id == name for part in later)
    )


def _cloned_first(editor: Editor, statement: ast.stmt) -> Plan:
    written = _written(editor, statement)
    root = written and root_of(written)
    if not isinstance(root, ast.Name) or not _is_working_tensor(editor, statement, root.id):
        raise Unfit
    earlier = [one for one in in_scope(editor.scope_of(statement)) if isinstance(one, ast.Assign)]
    for one in reversed([one for one in earlier if end_of(one) < start_of(statement)]):
        if root.id not in map(dotted, one.targets):
            continue
        if isinstance(one.value, ast.Subscript | ast.Name) and dotted(root_of(one.value)) != root.id:
            raise Unfit  # the write may be meant for what it was taken from
        if editor.within(editor.block_of(one), statement):
            break
    edit = rewrites.cloned_first(editor, outside_loops(editor, statement, root.id), root)
    summary = diverting.SUMMARIES[Strategy.CLONE_BEFORE_WRITE]
    return Plan(Strategy.CLONE_BEFORE_WRITE, [edit], summary, (_MAY_BE_SHARED,))


def _sources(editor: Editor, statement: ast.stmt) -> Iterator[ast.expr]:
    """The index or the value, where it is spelled as a part of the target."""
    written = _written(editor, statement)
    value = getattr(statement, "value", None)
    given = value.args if isinstance(statement, ast.Expr) and isinstance(value, ast.Call) else [value]
    for one in (*given, getattr(written, "slice", None)) if written else ():
        if one and written and (name := dotted(root_of(one))) and name == dotted(root_of(written)):
            yield one


def _plan(editor: Editor, statement: ast.stmt, kind: Kind) -> Plan:
    if kind is Kind.SELF_OVERLAP and (sources := list(_sources(editor, statement))):
        edits = [edit for one in sources for edit in editor.call_on(one, "clone")]
        return Plan(Strategy.CLONE_SOURCE, edits, overlap.CLONE_SOURCE)
    if kind.error is Error.LEAF_WRITE and _is_an_edit(editor, statement):
        return _under_no_grad(editor, statement)
    if kind.error is Error.LEAF_WRITE or kind in (Kind.FUNCTION_VIEW_WRITE, Kind.INFERENCE_WRITE):
        return _cloned_first(editor, statement)
    raise Unfit


def fix_raised(tree: SourceTree, path: str, line: int, kind: Kind) -> Fix | None:
    try:
        editor = Editor(tree, path)
        statement = statement_at(editor, line)
        plans = [_plan(editor, statement, kind)] if statement else []
    except Unfit:
        return None
    patched = patched_with(tree, plans) if plans else None
    return fix_from(tree, patched, plans, [_UNCHECKED]) if patched else None
