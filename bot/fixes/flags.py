"""Fixes that change one option: an `inplace` flag, or DDP's buffer broadcast."""

from __future__ import annotations

import ast
from typing import Final

from bot.autograd.events import Write
from bot.engine.sites import Site
from bot.engine.values import Instance
from bot.faults.overwritten import OverwrittenSave
from bot.fixes import rewrites
from bot.fixes.aliases import sent_to_a_copy
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision
from bot.fixes.sharing.tracker import Question
from bot.fixes.syntax import called_name, dotted, in_scope, keyword_of, targets_of
from bot.model.kinds import Strategy

_BROADCAST_POSITION: Final = 4
_NO_BROADCAST: Final = (
    "Buffers such as BatchNorm's running statistics are no longer copied from rank 0 before each forward pass, "
    "so each process keeps its own. Gradients are still averaged. SyncBatchNorm keeps the statistics equal."
)


def _spare_class(editor: Editor, flag: Site, name: str) -> Edit | None:
    """Takes one class out of `if isinstance(m, A) or isinstance(m, B): m.inplace = True`."""
    branch = editor.parent(flag.statement)
    if not isinstance(branch, ast.If) or len(branch.body) > 1 or branch.orelse:
        return None
    test, listed, joint = branch.test, branch.test, " or "
    if isinstance(test, ast.Call) and called_name(test) == "isinstance" and isinstance(test.args[-1], ast.Tuple):
        listed, parts, joint = test.args[-1], test.args[-1].elts, ", "
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        parts = test.values
    else:
        return None
    kept = [part for part in parts if not editor.text(part).rstrip(")").endswith(name)]
    if not 0 < len(kept) < len(parts) or not all(isinstance(part, ast.Call) or dotted(part) for part in kept):
        return None
    text = joint.join(map(editor.text, kept))
    return editor.replace(listed, f"({text})" if kept[1:] and listed is not test else text)


def _at_call(revision: Revision, write: Write, call: ast.Call) -> Edit | None:
    """Turns the flag off in the call that makes the layer, if it is given there or left at a default."""
    editor, keyword = revision.editor(write.maker), keyword_of(call, "inplace")
    literal = write.flag.node if write.flag else None
    # Other libraries' blocks, such as mmcv's ConvModule, are in place by default.
    is_torch = not isinstance(write.module, Instance) or called_name(call) == write.module.cls.name
    if is_torch or "nn." in (dotted(call.func) or ""):
        return rewrites.without_flag(editor, call, literal) if keyword or literal in call.args else None
    if keyword:
        return editor.replace(keyword.value, "False")
    return editor.add_keyword(call, "inplace=False") if literal is None and not keyword_of(call, None) else None


def _flag_edit(revision: Revision, write: Write) -> tuple[Edit, list[Write]]:
    """The edit, and all the writes that it turns off."""
    made, flag = write.maker, write.flag
    flagged = [other for other in revision.trace.writes if other.form == "flag"]
    is_set_later = flag is not None and any(
        getattr(target, "attr", "") == "inplace" and dotted(target) != "self.inplace"
        for target in targets_of(flag.statement)
    )
    if isinstance(made.node, ast.Call) and not is_set_later and (edit := _at_call(revision, write, made.node)):
        return edit, [other for other in flagged if other.maker.node is made.node]
    if flag is None or not isinstance(flag.node, ast.Constant):
        raise Unfit
    editor = revision.editor(flag)
    uses = [other for other in flagged if other.flag and other.flag.node is flag.node]
    if is_set_later and isinstance(write.module, Instance):
        kind = write.module.cls
        if edit := _spare_class(editor, flag, kind.name):
            return edit, [use for use in uses if isinstance(use.module, Instance) and use.module.cls is kind]
    # A literal that is not named as the flag may switch other things too.
    if "inplace" not in editor.lines[flag.line - 1].lower().replace("_", ""):
        raise Unfit
    return editor.replace(flag.node, "False"), uses


def _has_own_literal(write: Write) -> bool:
    """The flag is a `True` in the very call that makes the layer, so it switches nothing else."""
    call, flag = write.maker.node, write.flag
    if not isinstance(call, ast.Call) or flag is None:
        return False
    is_direct = isinstance(write.module, Instance) and called_name(call) == write.module.cls.name
    return is_direct and flag.node in (*call.args, *(keyword.value for keyword in call.keywords))


def _has_many_savers(uses: list[Write]) -> bool:
    """A block that is used all over the model overwrites what its callers saved, each of which would need a clone."""
    saves = [(use, save) for use in uses for save in use.tensor.storage.saves if save.order < use.order]
    is_outside = all(save.site.call.definition is not use.site.call.definition for use, save in saves)
    return is_outside and len({use.module for use, _ in saves}) > 1


def drop_flag(revision: Revision, fault: OverwrittenSave) -> Plan:
    return turned_off(revision, fault.write)


def turned_off(revision: Revision, write: Write) -> Plan:
    if write.form != "flag":
        raise Unfit
    edit, uses = _flag_edit(revision, write)
    is_blanket = len({use.maker.node for use in uses}) > 1 and edit.text == "False"
    diverts = tuple(uses) if all(map(_has_own_literal, uses)) and revision.can_divert(uses) else ()
    plan = Plan(Strategy.DROP_FLAG, [edit], rewrites.DROP_FLAG, (), is_blanket, diverts)
    if layers := [use for use in uses if use.constructed]:
        question = Question(made_at=frozenset(use.maker.node for use in layers))
        plan = sent_to_a_copy(revision, plan, layers, question, is_preferred=_has_many_savers(layers))
    for node in dict.fromkeys(use.site.node for use in uses if not use.constructed):
        if not isinstance(node, ast.Call):
            raise Unfit
        plan = sent_to_a_copy(revision, plan, [use for use in uses if use.site.node is node], Question(node, node))
    return plan


def _without_broadcast(editor: Editor, call: ast.Call) -> Edit:
    if keyword := keyword_of(call, "broadcast_buffers"):
        return editor.replace(keyword.value, "False")
    if len(call.args) > _BROADCAST_POSITION:
        return editor.replace(call.args[_BROADCAST_POSITION], "False")
    if keyword_of(call, None) and any("broadcast_buffers" in line for line in editor.lines):
        raise Unfit  # the option would be given twice
    return editor.add_keyword(call, "broadcast_buffers=False")


def no_broadcast(revision: Revision, fault: OverwrittenSave) -> Plan:
    made = fault.write.constructed
    if fault.write.form != "broadcast" or made is None or not isinstance(made.node, ast.Call):
        raise Unfit
    if not any(word in called_name(made.node).lower() for word in ("parallel", "ddp")):
        raise Unfit  # a library wraps the model, and takes its options in a way of its own
    editor, names = revision.editor(made), [dotted(target) for target in targets_of(made.statement)]
    # Scripts wrap one model in several branches, by how they were launched, and the report does not say which ran.
    alternatives = [
        part.value
        for part in in_scope(editor.scope_of(made.node))
        if isinstance(part, ast.Assign) and isinstance(part.value, ast.Call)
        if called_name(part.value) == called_name(made.node) and [*map(dotted, part.targets)] == names != [None]
    ]
    edits = [_without_broadcast(editor, call) for call in (made.node, *alternatives)]
    summary = "Pass `broadcast_buffers=False`, so that a second forward pass leaves the saved buffers alone."
    own = [write for write in revision.trace.writes if write.constructed and write.constructed.node is made.node]
    others = {other for write in own for other in write.tensor.storage.writes} - set(own)
    return Plan(Strategy.NO_BROADCAST, edits, summary, (_NO_BROADCAST,), diverts=() if others else tuple(own))
