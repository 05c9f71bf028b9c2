"""Fixes that send a write to new memory: the out-of-place form, or a clone just before it."""

from __future__ import annotations

import ast
import re
from typing import Final

from bot.autograd.events import Write
from bot.faults.overwritten import OverwrittenSave
from bot.fixes import rewrites
from bot.fixes.aliases import doubts_about_copying, is_read_again
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision, is_part_of, is_tensor
from bot.fixes.syntax import SIMPLE_STATEMENTS, dotted, targets_of
from bot.model.kinds import Strategy

_OTHER_PRECISION: Final = re.compile(r"float(16|64)|\.(double|half)\b|(Double|Half)Tensor|from_numpy(?!.*\.float\()")
_WIDER: Final = (
    "The result now takes the wider of the two operands' dtypes, such as float32 under autocast, "
    "where the write kept that of its target."
)


def _is_under_autocast(revision: Revision, write: Write) -> bool:
    """For a trace that starts below the code that turns autocast on, or through a decorator."""
    return any(b"autocast" in revision.tree.read(path) for path in {site.path for site in write.site.stack()})


def _may_widen(revision: Revision, write: Write) -> bool:
    """`a + b` takes the wider dtype, where `a += b` keeps that of `a`. Had the shape grown, `+=` would have raised."""
    for other in revision.repeats_of(write):
        target = other.tensor
        if target.dtype and (not other.operands or any(one.dtype != target.dtype for one in other.operands)):
            if target.dtype != "int64":
                return True
        elif other.operands and (revision.trace.uses_autocast or _is_under_autocast(revision, other)):
            return True
        makers = (tensor.storage.root for tensor in (target, *other.operands) if other.operands)
        for site in (other.site, *(root.site for root in makers if root)):
            lines = revision.tree.lines(site.path)[site.line - 1 : site.node.end_lineno]
            if isinstance(site.node, ast.expr | ast.AugAssign) and _OTHER_PRECISION.search(" ".join(lines)):
                return True
    return False


def _writes_an_item(revision: Revision, write: Write) -> bool:
    """`a[i] += b` on a tensor, as opposed to a list of them."""
    return any(other.form == "item" and other.site.statement is write.site.statement for other in revision.trace.writes)


def out_of_place(revision: Revision, fault: OverwrittenSave) -> Plan:
    write = fault.write
    editor, node = revision.editor(write.site), write.site.node
    through: ast.expr | None
    if write.form == "augmented" and isinstance(node, ast.AugAssign) and not _writes_an_item(revision, write):
        through, edits, promotes = node.target, rewrites.spelled_out(editor, node), True
    elif write.form == "method" and isinstance(node, ast.Call) and rewrites.is_in_place_call(node):
        edits = rewrites.without_underscore(editor, node)
        through, last = rewrites.chain_of(editor, node)
        statement = editor.parent(last)
        is_rebound = isinstance(statement, ast.Expr) or dotted(through) in map(dotted, targets_of(statement or last))
        if rewrites.is_functional(node):
            through = None
        elif dotted(through) and not is_rebound and is_read_again(revision, write, through):
            raise Unfit
        promotes = write.op.partition(".")[0] in ("add_", "sub_", "mul_", "div_", "pow_", "addcmul_", "addcdiv_")
    else:
        raise Unfit
    caveats, is_grave = doubts_about_copying(revision, write, through)
    if promotes and _may_widen(revision, write):
        caveats, is_grave = [*caveats, _WIDER], True
    repeats = revision.repeats_of(write)
    diverts = tuple(repeats) if write.form == "augmented" and revision.can_divert(repeats) else ()
    return Plan(Strategy.OUT_OF_PLACE, edits, rewrites.OUT_OF_PLACE, tuple(caveats), is_grave, diverts)


def _holder(revision: Revision, write: Write) -> ast.expr:
    """The variable that the statement writes through."""
    node, statement = write.site.node, write.site.statement
    if isinstance(node, ast.AugAssign) and not isinstance(node.target, ast.Subscript):
        return node.target
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Subscript) and _writes_an_item(revision, write):
        return node.target.value
    if isinstance(node, ast.Subscript):
        return node.value
    if isinstance(node, ast.Call) and rewrites.is_in_place_call(node) and not rewrites.is_functional(node):
        first, last = rewrites.chain_of(revision.editor(write.site), node)
        if getattr(statement, "value", None) is last:
            return first
    raise Unfit


def _clone_argument(revision: Revision, write: Write) -> Plan:
    """For an in-place module whose other uses need their flag."""
    editor, call = revision.editor(write.site), write.site.node
    if not isinstance(call, ast.Call) or not call.args or isinstance(editor.parent(call), ast.Expr):
        raise Unfit
    if not any(load.node is call.args[0] and is_tensor(load.value) for load in revision.loads_of(write.tensor.storage)):
        raise Unfit
    caveats, is_grave = doubts_about_copying(revision, write, None)
    edits = editor.call_on(call.args[0], "clone")
    return Plan(Strategy.CLONE_BEFORE_WRITE, edits, rewrites.CLONE_FIRST, tuple(caveats), is_grave)


def clone_before_write(revision: Revision, fault: OverwrittenSave) -> Plan:
    write = fault.write
    if write.form == "flag":
        return _clone_argument(revision, write)
    editor, statement = revision.editor(write.site), write.site.statement
    # Where the statement saves what it then writes, it would save the clone.
    if not isinstance(statement, SIMPLE_STATEMENTS) or is_part_of(fault.save.site, write.site):
        raise Unfit
    holder = _holder(revision, write)
    if isinstance(write.site.node, ast.AugAssign) and editor.may_be_plain(holder):
        raise Unfit
    edit = rewrites.cloned_first(editor, statement, holder)
    caveats, is_grave = doubts_about_copying(revision, write, holder)
    # An attribute that is only written into may be a read-only property.
    is_grave |= isinstance(holder, ast.Attribute) and holder not in targets_of(statement)
    return Plan(Strategy.CLONE_BEFORE_WRITE, [edit], rewrites.CLONE_FIRST, tuple(caveats), is_grave)
