"""Fixes at the op that saves: it keeps a copy of its own, and the write and all its aliases stay as they are."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from bot.autograd.events import Forward, Load, Save, Storage
from bot.autograd.ops import lookup
from bot.engine.sites import Site
from bot.engine.values import Instance, Seq, Value
from bot.faults.overwritten import OverwrittenSave, views_to
from bot.fixes import rewrites
from bot.fixes.aliases import caveats_for, describe, doubts_about_keeping, is_observed
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, is_part_of, is_tensor, items_of, options_of, tensors_of
from bot.fixes.sharing.calls import HOOKED
from bot.fixes.sharing.ops import METADATA
from bot.fixes.sharing.proof import other_holders, users_of_copy
from bot.fixes.sharing.tracker import Question
from bot.fixes.syntax import bound_names, called_name, contains, dotted, keyword_of, receiver_of
from bot.model.kinds import Strategy

_Operands = tuple[Site, list[ast.expr]]
_STILL_WRITTEN: Final = (
    "The write still changes a tensor that comes from code that was not analysed. "
    "If that code saved it too, the error comes back, and the write has to go to a copy."
)
_STANDS_IN: Final = "The clone {}. From there on, it and the original do not see each other's writes."


def clone_saved(revision: Revision, fault: OverwrittenSave) -> Plan:
    save = fault.save
    if save.op == "unseen" or save.operand.startswith("running_"):  # batch norm has to update the originals
        raise Unfit
    is_foreign = fault.write.tensor.storage.role in ("argument", "unseen")
    caveats = (*doubts_about_keeping(fault.write), *[_STILL_WRITTEN] * is_foreign)
    if save.operand == "result":
        summary = "Clone the result that autograd saves, so that the later write changes only the copy."
        edits, doubts = _clone_result(revision, save), _older_holders(revision, save)
        return Plan(Strategy.CLONE_SAVED, edits, summary, (*caveats, *doubts), is_foreign or bool(doubts))
    summary = "Give the op that saves the tensor a clone of it, which the later write does not touch."
    plans = []
    for site, operands in _places(revision, fault):
        users = [user for operand in operands for user in users_of_copy(revision, site, operand)]
        doubts = tuple(_STANDS_IN.format(describe(revision, user)) for user in users[:1])
        edits = [edit for operand in operands for edit in revision.editor(site).call_on(operand, "clone")]
        cloned = tuple((site, operand) for operand in operands)
        plans.append(
            Plan(Strategy.CLONE_SAVED, edits, summary, (*caveats, *doubts), is_foreign or bool(doubts), cloned=cloned)
        )
        if not doubts:
            return plans[-1]
    if not plans:
        raise Unfit
    return plans[0]


def _places(revision: Revision, fault: OverwrittenSave) -> Iterator[_Operands]:
    # A layer that is used all over the model should not clone for the sake of one caller.
    is_shared = len(_modules_running(revision, fault.save)) > 1
    places = [_clone_operand, _clone_module_input, _clone_by_position]
    for place in [_clone_module_input, *places] if is_shared else places:
        with suppress(Unfit):
            yield place(revision, fault)


def _older_holders(revision: Revision, save: Save) -> tuple[str, ...]:
    """What has the result before the clone is made, as a hook or the input of an in-place layer does."""
    node, root = save.site.node, save.tensor.storage.root
    assert isinstance(node, ast.expr)
    holders = other_holders(revision, [save.site], Question(after=node, operand=node))
    # Where the run made new memory here, only another choice of layer hands back an older tensor.
    is_new = root is not None and root.site.node is node
    if any(holder.is_sure and (holder.what == HOOKED or not is_new) for holder in holders):
        raise Unfit
    return caveats_for(revision, holders)


def _modules_running(revision: Revision, save: Save) -> set[object]:
    """The constructor calls of all instances of the class in whose method the save is made."""
    around = [
        call for call in revision.trace.forwards if _is_caller(call, save) and call.site.call is not save.site.call
    ]
    classes = {call.module.cls for call in around[-1:] if isinstance(call.module, Instance)}
    modules = (call.module for call in revision.trace.forwards)
    return {module.site.node for module in modules if isinstance(module, Instance) and module.cls in classes}


def _is_caller(call: Forward, save: Save) -> bool:
    return call.order < save.order <= call.end


def _clone_module_input(revision: Revision, fault: OverwrittenSave) -> _Operands:
    """At the outermost call of a module that is given the tensor, and neither writes nor returns it."""
    storage = fault.save.tensor.storage
    for call in revision.trace.forwards:
        node = call.site.node
        if not _is_caller(call, fault.save) or not isinstance(node, ast.Call) or call.result is None:
            continue
        if any(call.order < write.order <= call.end for write in storage.writes) or _holds(call.result, storage):
            continue
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if (
            len(arguments) != len(call.arguments)
            or keyword_of(node, None)
            or any(isinstance(one, ast.Starred) for one in arguments)
        ):
            continue
        editor = revision.editor(call.site)
        given = [
            one
            for one, value in zip(arguments, call.arguments, strict=True)
            if is_tensor(value) and _holds(value, storage)
        ]
        if given and not any(map(editor.may_be_plain, given)):
            return call.site, given
    raise Unfit


def _holds(value: Value, storage: Storage) -> bool:
    return any(tensor.storage is storage for tensor in tensors_of(value))


def _clone_by_position(revision: Revision, fault: OverwrittenSave) -> _Operands:
    """For an operand that comes out of a dictionary or a call, where the op itself is written."""
    save = fault.save
    node, op = save.site.node, lookup(save.op, revision.torch)
    if op is None or save.operand not in op.params or op.result == "inplace":
        raise Unfit
    operands: list[ast.expr] = []
    if isinstance(node, ast.BinOp) and "." not in op.name:
        operands = [node.left, node.right]
    elif (
        isinstance(node, ast.Call)
        and called_name(node) == op.name.partition(".")[0]
        and (receiver := receiver_of(node))
    ):
        is_module = any(call.site.node is node for call in revision.trace.forwards)
        operands = [] if is_module else node.args if rewrites.is_functional(node) else [receiver, *node.args]
    position = op.params.index(save.operand)
    if position >= len(operands) or not isinstance(operands[position], ast.Subscript | ast.Call):
        raise Unfit
    if any(isinstance(one, ast.Starred) for one in operands):
        raise Unfit
    return save.site, [operands[position]]


def _returns_it_alone(revision: Revision, save: Save) -> bool:
    results = [call.result for call in revision.trace.forwards if call.site.node is save.site.node and call.result]
    if results:
        returned = (tensor.storage for result in results for tensor in tensors_of(result))
        return all(map(is_tensor, results)) and save.tensor.storage in returned
    op = lookup(save.op, revision.torch)
    return op is not None and op.returns == 1


def _clone_result(revision: Revision, save: Save) -> list[Edit]:
    editor, node, statement = revision.editor(save.site), save.site.node, save.site.statement
    storage = save.tensor.storage
    # An in-place op hands back memory that has older names, and those would miss the later write.
    for write in storage.writes:
        if write.node is save.node and (is_observed(write) or rewrites.is_in_place_call(node)):
            first = rewrites.chain_of(editor, node)[0] if isinstance(node, ast.Call) else node
            if is_observed(write) or (dotted(first) and dotted(first) not in bound_names(statement)):
                raise Unfit
    if not isinstance(node, ast.expr) or isinstance(editor.parent(node), ast.Expr):
        raise Unfit
    if _returns_it_alone(revision, save):
        return editor.call_on(node, "clone")
    if isinstance(statement, ast.Assign) and statement.value is node:
        for load in revision.loads_of(storage):
            name = dotted(load.node)
            if load.call is save.site.call and name in bound_names(statement) and is_tensor(load.value):
                return [editor.after(statement, [f"{name} = {name}.clone()"])]
    raise Unfit


def _operand_from(editor: Editor, load: Load, save: Save) -> ast.expr | None:
    """The expression around a variable that is the saved tensor: the smallest view, so that the copy is small."""
    node, parent = load.node, editor.parent(load.node)
    if isinstance(parent, ast.Attribute) and (parent.attr in METADATA or parent.attr.endswith("_")):
        return None
    if not is_tensor(load.value):
        is_item = isinstance(parent, ast.Subscript) and parent.value is node and not isinstance(parent.slice, ast.Slice)
        lists = options_of(load.value)
        holds_tensors = all(isinstance(one, Seq) and all(map(is_tensor, items_of(one))) for one in lists)
        return parent if isinstance(parent, ast.Subscript) and is_item and holds_tensors else None
    views = {view.site.node for view in views_to(save.tensor)} - {save.site.node}
    while True:
        parent = editor.parent(node)
        outer = editor.parent(parent) if isinstance(parent, ast.Attribute) else parent
        is_slice = isinstance(outer, ast.Subscript) and outer.value is node
        if outer not in views or not (is_slice or (receiver_of(outer) is node and called_name(outer) == "detach")):
            break
        assert isinstance(outer, ast.expr)
        node = outer
    return None if node is load.node and editor.may_be_plain(node) else node


def _clone_operand(revision: Revision, fault: OverwrittenSave) -> _Operands:
    save = fault.save
    site, storage = save.site, save.tensor.storage
    editor = revision.editor(site)
    # A clone would swallow a write that this very op makes to its operand.
    is_writer = any(write.site.node is site.node and write.form != "augmented" for write in storage.writes)
    if is_writer and not isinstance(site.node, ast.Subscript):
        raise Unfit
    span = site.node.value if isinstance(site.node, ast.AugAssign) else site.node
    span = span.slice if isinstance(span, ast.Subscript) and not isinstance(span.ctx, ast.Load) else span
    loads = [
        load
        for load in revision.loads_of(storage)
        if load.order <= save.order and contains(span, load.node) and is_part_of(site, load)
    ]
    if any(loads[0].order < write.order < save.order for write in storage.writes if loads):
        raise Unfit
    exact = [load for load in loads if save.tensor in tensors_of(load.value)]
    operands = [operand for load in exact or loads if (operand := _operand_from(editor, load, save))]
    direct = [operand for operand in operands if _is_operand_of(editor, operand, site.node)]
    if not operands:
        raise Unfit
    return site, list(dict.fromkeys(direct or operands))


def _is_operand_of(editor: Editor, operand: ast.expr, op: ast.AST) -> bool:
    parent = editor.parent(operand)
    is_wrapped = isinstance(parent, ast.Attribute | ast.keyword | ast.Tuple | ast.List)
    return parent is op or (parent is not None and is_wrapped and editor.parent(parent) is op)
