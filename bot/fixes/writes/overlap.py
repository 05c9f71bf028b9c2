"""Patches for a write to overlapping memory: a clone of the `expand`, or of what the write reads."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from bot.autograd.events import Tensor, Write
from bot.faults.overlap import OverlappingWrite, expand_behind
from bot.fixes.aliases import caveats_for
from bot.fixes.editor import Editor
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision, is_tensor, tensors_of
from bot.fixes.syntax import bindings, called_name, dotted, parameter_names, receiver_of
from bot.fixes.writes.diverting import holders_of_base
from bot.model.kinds import Kind, Strategy

_CLONE_EXPAND: Final = "Clone the result of `expand`, so that each element has memory of its own."
CLONE_SOURCE: Final = "Clone what the write reads, so that it reads the values from before the write."
_MAKE_TENSORS: Final = frozenset(
    f"torch.{name}{like}" for name in ("ones", "zeros", "full", "empty") for like in ("", "_like")
)


def _is_used_afterwards(revision: Revision, write: Write, expanded: Tensor) -> bool:
    """If not, the write can only be meant for the tensor that was expanded."""
    if not isinstance(write.site.statement, ast.Expr | ast.AugAssign) and write.form in ("method", "flag"):
        return True
    later = [load for load in revision.loads_of(expanded.storage) if load.order >= write.order]
    read = (tensor for load in later if load.node.lineno != write.site.line for tensor in tensors_of(load.value))
    return any(view.base is expanded.base for view in map(expand_behind, read) if view)


def cloned_expand(revision: Revision, write: Write, expanded: Tensor) -> Plan:
    site = expanded.site
    editor, call = revision.editor(site), site.node
    receiver = receiver_of(call)
    if not isinstance(call, ast.Call) or called_name(call) != expanded.view_op or receiver is None:
        raise Unfit
    base = call.args[0] if called_name(call) == "broadcast_to" and call.args[1:] else receiver
    holders = holders_of_base(revision, site, [base])
    if holders and not _is_used_afterwards(revision, write, expanded):
        raise Unfit
    return Plan(Strategy.CLONE_VIEW, editor.call_on(call, "clone"), _CLONE_EXPAND, caveats_for(revision, holders))


def _inputs_of(write: Write) -> list[ast.expr]:
    """The expressions that the write reads, without the one that it goes through."""
    node, statement = write.site.node, write.site.statement
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg != "out")]
    target = node.target if isinstance(node, ast.AugAssign) else node
    index = target.slice if isinstance(target, ast.Subscript) else None
    found = [getattr(statement, "value", None), *getattr(index, "elts", [index])]
    return [one for one in found if one is not None]


def _makes_tensor(value: ast.expr | None) -> bool:
    if called_name(value) in ("bool", "byte", "to", "cuda"):
        return _makes_tensor(receiver_of(value))
    return isinstance(value, ast.Call) and dotted(value.func) in _MAKE_TENSORS


def _masks_of_themselves(editor: Editor) -> Iterator[ast.expr]:
    """Every `a[a] = values` in the file fails in the same way, if `a` is a tensor."""
    for statement in ast.walk(editor.module):
        if not isinstance(statement, ast.Assign) or isinstance(statement.value, ast.Constant):
            continue
        target = statement.targets[0]
        if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Name):
            name, scope = target.slice.id, editor.scope_of(statement)
            values = [value for bound, value in bindings(scope) if bound == name]
            is_made = all(map(_makes_tensor, values))
            if dotted(target.value) == name and values and is_made and name not in parameter_names(scope):
                yield target.slice


def _cloned_source(revision: Revision, fault: OverlappingWrite) -> Plan:
    write, other, editor = fault.write, fault.other, revision.editor(fault.site)
    named = {load.node for load in revision.trace.loads if is_tensor(load.value) and other in tensors_of(load.value)}
    sources = [one for one in _inputs_of(write) if one in named or one is other.site.node]
    if not sources:
        raise Unfit
    edits = [edit for one in (*sources, *_masks_of_themselves(editor)) for edit in editor.call_on(one, "clone")]
    return Plan(Strategy.CLONE_SOURCE, edits, CLONE_SOURCE)


def plans(revision: Revision, fault: OverlappingWrite) -> Iterator[Plan]:
    if fault.kind is Kind.EXPANDED_WRITE:
        yield cloned_expand(revision, fault.write, fault.other)
    else:
        yield _cloned_source(revision, fault)
