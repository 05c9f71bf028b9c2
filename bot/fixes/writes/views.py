"""Patches for a write to a restricted view: a copy that nothing misses, or else a view that allows the write."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import Final

from bot.faults import views
from bot.faults.views import ViewWrite
from bot.fixes.aliases import caveats_for
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, tensors_of
from bot.fixes.syntax import called_name
from bot.fixes.writes import pieces
from bot.fixes.writes.diverting import fitting, holders_of_base, to_a_copy
from bot.fixes.writes.untracked import under_no_grad
from bot.model.kinds import Strategy

_CLONE_VIEW: Final = "Clone the view where it is taken. All that use it still see the write, and gradients flow."


def _cloned_where_taken(revision: Revision, fault: ViewWrite, bases: list[ast.expr], edits: list[Edit]) -> Plan:
    holders = holders_of_base(revision, fault.restriction.site, bases)
    if not bases or any(holder.is_sure for holder in holders) or _base_is_read(revision, fault):
        raise Unfit
    return Plan(Strategy.CLONE_VIEW, edits, _CLONE_VIEW, caveats_for(revision, holders), is_last_resort=bool(holders))


def _base_is_read(revision: Revision, fault: ViewWrite) -> bool:
    """In the run, once the write is made."""
    storage, made = fault.view.storage, fault.restriction
    later = (load for load in revision.loads_of(storage) if load.order > fault.write.order)
    read = (tensor for load in later for tensor in tensors_of(load.value) if tensor.storage is storage)
    return any(tensor.restriction is None and tensor.order < made.order for tensor in read)


def _cloned_pieces(revision: Revision, fault: ViewWrite) -> Plan:
    editor, call = revision.editor(fault.restriction.site), fault.restriction.site.node
    split = pieces.split_at(call)
    return _cloned_where_taken(revision, fault, [split.whole], pieces.cloned(editor, split.call))


def _cloned_result(revision: Revision, fault: ViewWrite) -> Plan:
    site, storage = fault.restriction.site, fault.view.storage
    editor, call = revision.editor(site), site.node
    if not isinstance(call, ast.Call) or called_name(call) != "apply":
        raise Unfit
    is_unpacked = any(isinstance(one, ast.Tuple | ast.List) for one in getattr(editor.parent(call), "targets", ()))
    loaded = {load.node for load in revision.loads_of(storage)}
    bases = [one for one in call.args if not loaded.isdisjoint(ast.walk(one))] or call.args
    if is_unpacked:
        raise Unfit
    return _cloned_where_taken(revision, fault, bases, editor.call_on(call, "clone"))


def plans(revision: Revision, fault: ViewWrite) -> Iterator[Plan]:
    write, maker = fault.write, fault.restriction.maker
    is_direct = write.tensor is fault.view
    if write.tensor.storage.role == "parameter":
        if is_direct and maker not in ("function", "hook"):
            others = [one.write for one in views.find(revision.trace) if one.write.tensor.storage.role == "parameter"]
            yield from fitting(partial(under_no_grad, revision, write, others))
        return
    if is_direct:
        yield from to_a_copy(revision, write)
    if maker == "pieces":
        yield from fitting(partial(_cloned_pieces, revision, fault), partial(pieces.ordinary, revision, fault))
    elif maker == "function" and is_direct:
        yield _cloned_result(revision, fault)
