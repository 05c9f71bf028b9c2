"""Patches for an inference tensor: `no_grad` for the block that makes it, or else a clone outside that block."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import Final

from bot.faults.inference import InferenceTensor
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision, is_part_of, is_tensor, site_of
from bot.fixes.sharing.proof import users_of_copy
from bot.fixes.syntax import called_name
from bot.fixes.writes.diverting import fitting, to_a_copy
from bot.fixes.writes.untracked import no_grad_in
from bot.model.kinds import Strategy

_NO_GRAD: Final = "Use `torch.no_grad()` for the block. It computes the same values, as ordinary tensors."
_CLONE: Final = "Clone the tensor outside inference mode, which gives an ordinary one."


def _with_no_grad(revision: Revision, fault: InferenceTensor) -> Plan:
    editor, node = revision.editor(fault.block), fault.block.node
    func = node.func if isinstance(node, ast.Call) else node
    options = [*node.args, *(one.value for one in node.keywords)] if isinstance(node, ast.Call) else []
    if not isinstance(func, ast.Attribute | ast.Name) or not editor.text(func).endswith("inference_mode"):
        raise Unfit
    if not all(isinstance(one, ast.Constant) and one.value is True for one in options):
        raise Unfit  # switched off, it turns gradients on
    return Plan(Strategy.NO_GRAD, [editor.replace(node, f"{no_grad_in(editor, node)}()")], _NO_GRAD)


def _cloned_operand(revision: Revision, fault: InferenceTensor) -> Plan:
    loads = [one for one in revision.loads_of(fault.tensor.storage) if is_part_of(fault.site, one)]
    own = [load for load in loads if load.statement is fault.site.statement and is_tensor(load.value)]
    editor = revision.editor(fault.site)
    if not own or fault.tensor.storage.role == "parameter" or called_name(fault.site.node) == "requires_grad_":
        raise Unfit
    for load in own:
        is_assigned = isinstance(getattr(editor.parent(load.node), "ctx", None), ast.Store)
        if is_assigned or users_of_copy(revision, site_of(load), load.node):
            raise Unfit
    return Plan(Strategy.CLONE_SAVED, [edit for load in own for edit in editor.call_on(load.node, "clone")], _CLONE)


def plans(revision: Revision, fault: InferenceTensor) -> Iterator[Plan]:
    yield from fitting(partial(_with_no_grad, revision, fault))
    if fault.write:
        yield from to_a_copy(revision, fault.write)
    else:
        yield _cloned_operand(revision, fault)
