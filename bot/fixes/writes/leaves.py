"""Patches for a write to a leaf. The one question is whether a gradient has to flow through the write."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import Final

from bot.autograd.events import Tensor, Write
from bot.faults import leaves
from bot.faults.leaves import LeafWrite
from bot.faults.overlap import expand_behind
from bot.fixes import overwrites, rewrites
from bot.fixes.aliases import returns_something
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, tensors_of
from bot.fixes.syntax import bindings, called_name, dotted, end_of, in_scope, keyword_of, receiver_of, targets_of
from bot.fixes.writes import overlap
from bot.fixes.writes.diverting import fitting, root_of, to_a_copy
from bot.fixes.writes.untracked import is_in_forward, under_no_grad
from bot.model.kinds import Strategy

_DROP: Final = "Create the tensor without `requires_grad`. The values that are written into it bring their gradients."
_CLONE_NEW: Final = (
    "Clone the tensor where it is made. It is then no leaf, and still allows `backward()` if nothing is written to it."
)
_SPARE_PARAMETER: Final = "Compute a new tensor from the parameter instead of overwriting it."
_PARAMETER_STAYS: Final = (
    "The parameter itself is no longer changed. If each forward pass is meant to change it, use `torch.no_grad()`."
)
_AT_NEW_VALUES: Final = (
    "The tensor's gradient is now taken at its new values. If it should be taken at the old ones, through this "
    "write, compute a new tensor under another name instead."
)
_TAKE_GRADIENTS: Final = ("grad", "backward", "register_hook", "retain_grad")
_SETTERS: Final = ("setitem", "copy_", "fill_", "zero_", "normal_", "uniform_", "index_put_")


def _wants_own_gradient(revision: Revision, leaf: Tensor) -> bool:
    """By the run, or by any line of the file that makes it."""
    if leaf.storage.is_state or leaf.storage.owner or _is_stepped(revision, leaf):
        return True
    loads = revision.loads_of(leaf.storage)
    names = {(load.call.path, dotted(load.node)) for load in loads}
    for path in {path for path, _ in names}:
        for part in ast.walk(revision.editor_of(path).module):
            named: list[ast.AST] = []
            if isinstance(part, ast.Attribute) and part.attr in ("grad", "register_hook", "is_leaf"):
                named = [part.value]
            elif isinstance(part, ast.Call) and called_name(part) in _TAKE_GRADIENTS:
                given = [*part.args[1:2], *(one.value for one in part.keywords if one.arg == "inputs")]
                named = [one for argument in given for one in ast.walk(argument)]
            if any((path, dotted(one)) in names for one in named if dotted(one)):
                return True
    return False


def _is_stepped(revision: Revision, leaf: Tensor) -> bool:
    """By an optimizer, or by hand: it is written after a backward has reached it."""
    trace, storage = revision.trace, leaf.storage
    first = min((one.order for one in trace.backwards if storage in one.parameters and not one.assumed), default=None)
    by_hand = first is not None and any(write.order > first for write in storage.writes)
    return by_hand or any(storage in update.parameters for update in trace.updates)


def _may_be_skipped(editor: Editor, made: ast.AST, write: Write) -> bool:
    """A sum may require grad just so that `backward()` works when it has no terms."""
    is_sum = isinstance(write.site.node, ast.AugAssign) and not isinstance(write.site.node.target, ast.Subscript)
    shared = set(editor.outwards(made))
    for outer in (one for one in editor.outwards(write.site.statement) if one not in shared):
        if isinstance(outer, ast.For):
            bounds = outer.iter.args if isinstance(outer.iter, ast.Call) and called_name(outer.iter) == "range" else []
            is_fixed = bool(bounds) and all(isinstance(one, ast.Constant) for one in bounds)
            if is_sum and (not is_fixed or any(isinstance(one, ast.Continue | ast.Break) for one in in_scope(outer))):
                return True
        elif outer is not write.site.statement and not isinstance(outer, ast.With):
            return is_sum or write.tensor.storage.first_shape[1:] == ()
    return False


def _creation(revision: Revision, leaf: Tensor) -> tuple[Editor, ast.Call, Edit]:
    """The call that asks for the gradient, and the edit that takes that back."""
    editor = revision.editor(leaf.site)
    for call in editor.outwards(leaf.site.node):
        if isinstance(call, ast.stmt):
            break
        if not isinstance(call, ast.Call):
            continue
        keyword, receiver = keyword_of(call, "requires_grad"), receiver_of(call)
        if (
            called_name(call) == "requires_grad_"
            and receiver
            and editor.between(end_of(receiver), end_of(call))[0] == "."
        ):
            return editor, call, Edit(editor.path, end_of(receiver), end_of(call), "")
        if keyword:
            return editor, call, editor.drop_argument(call, keyword) or editor.replace(keyword.value, "False")
    raise Unfit


def _without_requires_grad(revision: Revision, fault: LeafWrite) -> Plan:
    editor, call, edit = _creation(revision, fault.leaf)
    if _may_be_skipped(editor, call, fault.write):
        raise Unfit
    return Plan(Strategy.DROP_REQUIRES_GRAD, [edit], _DROP)


def _cloned_when_made(revision: Revision, fault: LeafWrite) -> Plan:
    editor, call, _ = _creation(revision, fault.leaf)
    return Plan(Strategy.CLONE_BEFORE_WRITE, editor.call_on(call, "clone"), _CLONE_NEW)


def _local_alias(revision: Revision, write: Write) -> ast.Name | None:
    """As in `x = self.start; x += y`, where the function goes on to use `x`."""
    editor, node = revision.editor(write.site), write.site.node
    written = next(iter(targets_of(write.site.statement)), None) if write.form != "method" else receiver_of(node)
    root, scope = written and root_of(written), editor.scope_of(node)
    if not isinstance(root, ast.Name) or not any(name == root.id for name, _ in bindings(scope)):
        return None
    later = (one for one in in_scope(scope) if isinstance(one, ast.Name) and end_of(one) > end_of(write.site.statement))
    return root if any(one.id == root.id for one in later) else None


def _sparing_parameter(revision: Revision, write: Write, alias: ast.Name) -> Plan:
    editor, node = revision.editor(write.site), write.site.node
    if isinstance(node, ast.AugAssign) and node.target is alias:
        return Plan(Strategy.OUT_OF_PLACE, rewrites.spelled_out(editor, node), _SPARE_PARAMETER, (_PARAMETER_STAYS,))
    if root_of(overwrites.holder_of(revision, write)) is not alias:
        raise Unfit
    edit = rewrites.cloned_first(editor, write.site.statement, alias)
    return Plan(Strategy.CLONE_BEFORE_WRITE, [edit], _SPARE_PARAMETER, (_PARAMETER_STAYS,))


def _as_an_edit(revision: Revision, fault: LeafWrite, faults: list[LeafWrite]) -> Plan:
    is_weight = fault.leaf.storage.is_state or bool(fault.leaf.storage.owner) or _is_stepped(revision, fault.leaf)
    edits = [one.write for one in faults if one.leaf.storage.is_state or not one.value_needs_grad]
    plan = under_no_grad(revision, fault.write, edits)
    if is_weight or not fault.is_backpropagated or fault.write.op.partition(".")[0] in _SETTERS:
        return plan
    return plan._replace(caveats=(*plan.caveats, _AT_NEW_VALUES))


def _is_in_attribute(write: Write) -> bool:
    node = write.site.node
    written = receiver_of(node) if write.form == "method" else getattr(node, "target", node)
    return write.form != "flag" and isinstance(written, ast.expr) and isinstance(root_of(written), ast.Attribute)


def _transforms_an_input(revision: Revision, fault: LeafWrite) -> bool:
    """An input's gradient has to pass through what a network or a helper does to it on the way to the loss."""
    write = fault.write
    if write.form == "flag" or is_in_forward(revision.trace, write):
        return not _is_in_attribute(write)
    is_step = _is_stepped(revision, fault.leaf) and any(one.order < write.order for one in revision.trace.backwards)
    is_handed_in = all(site.call is not write.site.call for site in fault.leaf.site.stack())
    is_passed_on = fault.is_backpropagated and returns_something(write) and not _is_in_attribute(write)
    return is_handed_in and is_passed_on and not is_step


def _sparing_input(revision: Revision, fault: LeafWrite) -> Iterator[Plan]:
    """Only the leaf gets a `.grad`, so whoever reads one has to keep a name for the leaf."""
    for load in revision.loads_of(fault.leaf.storage):
        is_grad = getattr(revision.editor(load).parent(load.node), "attr", "") == "grad"
        if is_grad and any(tensor.order > fault.write.order for tensor in tensors_of(load.value)):
            return
    if not _is_in_attribute(fault.write):
        yield from to_a_copy(revision, fault.write)


def plans(revision: Revision, fault: LeafWrite) -> Iterator[Plan]:
    write, leaf, faults = fault.write, fault.leaf, list(leaves.find(revision.trace))
    in_forward = is_in_forward(revision.trace, write)
    as_an_edit = partial(_as_an_edit, revision, fault, faults)
    if expanded := expand_behind(write.tensor):
        yield overlap.cloned_expand(revision, write, expanded)
    elif leaf.storage.is_state or leaf.storage.owner:
        alias = _local_alias(revision, write) if in_forward else None
        yield _sparing_parameter(revision, write, alias) if alias else as_an_edit()
    elif any(one.value_needs_grad for one in faults if one.leaf.storage is leaf.storage):
        if not _wants_own_gradient(revision, leaf):
            yield from fitting(partial(_without_requires_grad, revision, fault))
            yield from to_a_copy(revision, write)
            yield _cloned_when_made(revision, fault)
        elif _is_stepped(revision, leaf) and not in_forward:
            yield as_an_edit()
        elif leaf.site.call is not write.site.call:
            yield from _sparing_input(revision, fault)
    elif _transforms_an_input(revision, fault):
        yield from _sparing_input(revision, fault)
    else:
        yield as_an_edit()
