"""Fixes that send a write to new memory: the out-of-place form, or a clone just before it."""

from __future__ import annotations

import ast
from typing import Final

from bot.autograd.events import Load, Write
from bot.engine.values import Seq, Value
from bot.faults.overwritten import OverwrittenSave
from bot.fixes import rewrites
from bot.fixes.aliases import sent_to_a_copy
from bot.fixes.dtypes import may_widen
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, is_part_of, is_tensor, options_of
from bot.fixes.sharing.tracker import Question
from bot.fixes.syntax import SIMPLE_STATEMENTS, called_name, dotted, targets_of
from bot.model.kinds import Strategy

_WIDER: Final = (
    "The result now takes the wider of the two operands' dtypes, such as float32 under autocast, "
    "where the write kept that of its target."
)


_PROMOTING: Final = ("add_", "sub_", "mul_", "div_", "pow_", "addcmul_", "addcdiv_", "fmod_", "remainder_")
_RESHAPING: Final = ("squeeze_", "unsqueeze_", "t_", "transpose_")


def _writes_an_item(revision: Revision, write: Write) -> bool:
    """`a[i] += b` on a tensor, as opposed to a list of them."""
    return any(other.form == "item" and other.site.statement is write.site.statement for other in revision.trace.writes)


def _may_be_list(value: Value) -> bool:
    return any(isinstance(option, Seq) for option in options_of(value))


def _spelled_out(revision: Revision, write: Write, node: ast.AugAssign) -> tuple[list[Edit], Question]:
    """`+=` extends a list in place, and takes a tuple, which `+` does not."""
    if any(load.node is node.target and _may_be_list(load.value) for load in revision.trace.loads):
        raise Unfit
    variable = node.target.value if isinstance(node.target, ast.Subscript) else node.target
    question = Question(after=node, operand=node.target, follows=dotted(variable))
    return rewrites.spelled_out(revision.editor(write.site), node), question


def _without_underscore(revision: Revision, write: Write, node: ast.Call) -> tuple[list[Edit], Question]:
    editor = revision.editor(write.site)
    first, last = rewrites.chain_of(editor, node)
    follows = dotted(first) if isinstance(editor.parent(last), ast.Expr) else None
    question = Question(after=node, operand=node, follows=follows, reshapes=called_name(node) in _RESHAPING)
    return rewrites.without_underscore(editor, node), question


def _keeping_dtype(revision: Revision, write: Write, plan: Plan, prefers_clone: bool) -> Plan:
    """`a = (a + b).to(a.dtype)`. A clone before the write reads better, unless that statement would save the clone."""
    site = write.site
    editor, node = revision.editor(site), site.node
    loads = [load for load in revision.trace.loads if load.node is getattr(node, "target", None)]
    if not isinstance(node, ast.AugAssign) or editor.may_be_plain(node.target) or not _are_tensors(loads):
        return plan._replace(caveats=(_WIDER,), is_last_resort=True)
    edits = rewrites.spelled_out(editor, node, keeps_dtype=True)
    return plan._replace(edits=edits, is_last_resort=prefers_clone)


def _are_tensors(loads: list[Load]) -> bool:
    return bool(loads) and all(is_tensor(load.value) for load in loads)


def out_of_place(revision: Revision, fault: OverwrittenSave) -> Plan:
    return rewritten(revision, fault.write, prefers_clone=not is_part_of(fault.save.site, fault.write.site))


def rewritten(revision: Revision, write: Write, prefers_clone: bool = True) -> Plan:
    node = write.site.node
    if write.form == "augmented" and isinstance(node, ast.AugAssign) and not _writes_an_item(revision, write):
        edits, question = _spelled_out(revision, write, node)
    elif write.form == "method" and isinstance(node, ast.Call) and rewrites.is_in_place_call(node):
        edits, question = _without_underscore(revision, write, node)
    else:
        raise Unfit
    promotes = write.form == "augmented" or called_name(node) in _PROMOTING
    repeats = revision.repeats_of(write)
    diverts = tuple(repeats) if write.form == "augmented" and revision.can_divert(repeats) else ()
    plan = Plan(Strategy.OUT_OF_PLACE, edits, rewrites.OUT_OF_PLACE, diverts=diverts)
    if promotes and may_widen(revision, write):
        plan = _keeping_dtype(revision, write, plan, prefers_clone)
    return sent_to_a_copy(revision, plan, repeats, question)


def holder_of(revision: Revision, write: Write) -> ast.expr:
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


def clone_argument(revision: Revision, write: Write) -> Plan:
    """For an in-place module whose other uses need their flag."""
    editor, call = revision.editor(write.site), write.site.node
    if not isinstance(call, ast.Call) or not call.args or isinstance(editor.parent(call), ast.Expr):
        raise Unfit
    if not any(load.node is call.args[0] and is_tensor(load.value) for load in revision.loads_of(write.tensor.storage)):
        raise Unfit
    plan = Plan(Strategy.CLONE_BEFORE_WRITE, editor.call_on(call.args[0], "clone"), rewrites.CLONE_FIRST)
    return sent_to_a_copy(revision, plan, revision.repeats_of(write), Question(after=call, operand=call.args[0]))


def clone_before_write(revision: Revision, fault: OverwrittenSave) -> Plan:
    write = fault.write
    if write.form == "flag":
        return clone_argument(revision, write)
    if is_part_of(fault.save.site, write.site):
        raise Unfit  # the statement would save the clone, and then write it
    return clone_variable(revision, write, holder_of(revision, write), write.site.statement)


def clone_variable(revision: Revision, write: Write, holder: ast.expr, before: ast.stmt) -> Plan:
    """`before` is the write's statement, or a loop around it that leaves the variable bound."""
    editor, node, statement = revision.editor(write.site), write.site.node, write.site.statement
    if not isinstance(statement, SIMPLE_STATEMENTS):
        raise Unfit
    is_other = any(load.node is holder and not is_tensor(load.value) for load in revision.trace.loads)
    if is_other or (isinstance(node, ast.AugAssign) and editor.may_be_plain(holder)):
        raise Unfit
    # An attribute that is only written into may be a read-only property.
    is_risky = isinstance(holder, ast.Attribute) and holder not in targets_of(statement)
    edit = rewrites.cloned_first(editor, before, holder)
    plan = Plan(Strategy.CLONE_BEFORE_WRITE, [edit], rewrites.CLONE_FIRST, is_last_resort=is_risky)
    reshapes = called_name(node) in _RESHAPING
    question = Question(after=node, operand=holder, follows=dotted(holder), reshapes=reshapes)
    return sent_to_a_copy(revision, plan, revision.repeats_of(write), question)
