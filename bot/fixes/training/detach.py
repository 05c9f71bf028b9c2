"""Cuts a loss off from a graph that it is not meant to train."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cache
from typing import Final

from bot.autograd.events import Backward, Load, Node
from bot.engine.sites import Loop, Site
from bot.engine.values import Seq
from bot.faults.overwritten import OverwrittenSave
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, is_tensor, items_of, options_of, site_of
from bot.fixes.syntax import called_name, can_assign, changed_names, contains, dotted, receiver_of, start_of
from bot.fixes.training.cuts import Cuts
from bot.fixes.training.gradients import without_leak_into_later
from bot.fixes.training.naming import is_same_object
from bot.fixes.training.schedule import Schedule, parameters_of
from bot.model.kinds import Strategy

_MAX_CUTS: Final = 5
_DETACHED_INPUT: Final = (
    "The later loss no longer sends a gradient into the network that has already stepped. "
    "It is still computed from that network's output before the step."
)
_NEVER_TRAINED: Final = (
    "No earlier backward has used the carried result either. If the network is meant to learn through it, "
    "compute it again after the step instead."
)
_TRUNCATED: Final = (
    "Gradients no longer flow back into earlier iterations: what is carried over counts as a constant. "
    "Its values are unchanged. What an iteration computes and uses itself still gets its gradient."
)


def _detached(editor: Editor, executions: list[Load], within: ast.AST | None = None) -> tuple[str, str | None]:
    """The expression, detached to suit all that it was seen to hold, and the test that it needs first, if any.

    `within` limits the assignments that can have given it its value.
    """
    node = executions[0].node
    text = editor.text(node)
    values = [option for load in executions for option in options_of(load.value)]
    sequences = [value for value in values if isinstance(value, Seq)]
    # Only reads of tensors are traced, so a first iteration without one held something else.
    starts_plain = not within and not any(all(one.number == 0 for one in load.loops) for load in executions)
    is_mixed = not all(is_tensor(one) or one in sequences for one in values)
    may_be_plain = editor.may_be_plain(node, within) or starts_plain or (is_mixed and not within)
    if not sequences:
        if may_be_plain and not editor.imports_torch:
            raise Unfit
        return f"{text}.detach()", f"torch.is_tensor({text})" if may_be_plain else None
    if any(map(is_tensor, values)):
        raise Unfit
    rebuilt = _rebuilt(text, sequences, ("part", "piece"))
    return rebuilt, f"{text} is not None" if may_be_plain else None


def _rebuilt(text: str, sequences: list[Seq], names: tuple[str, ...]) -> str:
    """A list or tuple of detached tensors, or of such lists and tuples."""
    items = [option for sequence in sequences for item in items_of(sequence) for option in options_of(item)]
    inner = [item for item in items if isinstance(item, Seq)]
    is_flat = all(map(is_tensor, items))
    if not names or any(one.fields for one in sequences) or not (is_flat or len(inner) == len(items)):
        raise Unfit
    each = f"{names[0]}.detach()" if is_flat else _rebuilt(names[0], inner, names[1:])
    generator = f"{each} for {names[0]} in {text}"
    return f"[{generator}]" if any(one.kind == "list" for one in sequences) else f"tuple({generator})"


def _rebinding(editor: Editor, name: str, detached: str, test: str | None) -> list[str]:
    if test and "torch." in test and not editor.imports_torch:
        raise Unfit
    return [f"if {test}:", f"{editor.step}{name} = {detached}"] if test else [f"{name} = {detached}"]


def _at_read(revision: Revision, cuts: Cuts, load: Load) -> list[Edit]:
    editor, executions = revision.editor(load), cuts.executions(load)
    parent = editor.parent(load.node)
    if isinstance(parent, ast.AugAssign) and parent.target is load.node:
        raise Unfit
    holds_items = any(isinstance(option, Seq) for one in executions for option in options_of(one.value))
    if holds_items and isinstance(parent, ast.Subscript) and parent.value is load.node:
        if isinstance(parent.slice, ast.Slice) or not isinstance(parent.ctx, ast.Load):
            raise Unfit
        lists = [option for one in executions for option in options_of(one.value)]
        if not all(isinstance(one, Seq) and all(map(is_tensor, items_of(one))) for one in lists):
            raise Unfit
        return editor.call_on(parent, "detach")
    if isinstance(load.node, ast.Call):
        if not all(is_tensor(one.value) for one in executions):
            raise Unfit
        return editor.call_on(load.node, "detach")
    if isinstance(parent, ast.Attribute):
        if holds_items:
            raise Unfit
        return editor.call_on(load.node, "detach")  # a method is called on it, so it is a tensor
    text, test = _detached(editor, executions)
    if test:
        text = f"{text} if {test} else {editor.text(load.node)}"
        text = text if isinstance(parent, ast.Call | ast.keyword | ast.List | ast.Tuple) else f"({text})"
    return [editor.replace(load.node, text)]


def _cut_at_reads(revision: Revision, cuts: Cuts) -> list[Edit]:
    def accept(loads: list[Load]) -> bool:
        try:
            return all(cuts.is_harmless(load) and _at_read(revision, cuts, load) for load in loads)
        except Unfit:
            return False

    return _few(_at_read(revision, cuts, load) for loads in cuts.search(accept) for load in loads)


def _few(changes: Iterable[list[Edit]]) -> list[Edit]:
    distinct = dict.fromkeys(map(tuple, changes))
    if not 0 < len(distinct) <= _MAX_CUTS:
        raise Unfit
    return [edit for change in distinct for edit in change]


def detach_input(revision: Revision, fault: OverwrittenSave) -> Plan:
    schedule = Schedule(revision, fault)
    if not schedule.is_detour:
        raise Unfit

    def is_spare(backward: Backward, node: Node) -> bool:
        if not schedule.owners(backward):  # the analysis may have stopped before its step
            return schedule.is_same_backward(backward)
        return node not in schedule.wanted(backward)

    edits = _cut_at_reads(revision, Cuts(schedule, is_spare))
    leak = without_leak_into_later(schedule)
    summary = "Detach the stepped network's output where the later loss uses it."
    return Plan(Strategy.DETACH_INPUT, edits + leak.edits, summary, (_DETACHED_INPUT, *leak.caveats))


def _is_older(site: Site, backward: Backward, loop: Loop) -> bool:
    """Whether the site ran before the backward's own iteration of the loop."""
    own = [iteration for iteration in backward.site.loops if iteration.loop.node is loop.node]
    return bool(own) and own[-1] not in site.loops


def _after_step(schedule: Schedule, cuts: Cuts, load: Load) -> list[Edit]:
    """Detaches the variable once the iteration is done with it."""
    name, site = dotted(load.node), site_of(load)
    for update in reversed(schedule.last_write.site.stack()):
        is_attribute = (name or "").startswith("self.") and is_same_object(site, update)
        is_variable = update.call is load.call and update.call.function
        if name and (is_attribute or is_variable):
            break
    else:
        raise Unfit
    editor, statement = schedule.revision.editor(update), update.statement
    loops = [outer for outer in editor.outwards(statement) if isinstance(outer, ast.For | ast.While)]
    assigning = [part for loop in loops[:1] for part in loop.body if name in changed_names(part)]
    if not is_attribute and not (assigning and can_assign(editor.scope_of(statement), load.node)):
        raise Unfit
    calls = (part for loop in loops[:1] for part in ast.walk(loop) if dotted(receiver_of(part)) == name)
    if any(called_name(call) in ("append", "extend") for call in calls):
        raise Unfit  # a list that is never emptied needs clearing, not detaching
    statement = max([statement, *assigning[-1:]], key=start_of)
    is_always_set = update.call is load.call and assigning and name in map(dotted, _assigned_by(assigning[-1]))
    detached = _detached(
        schedule.revision.editor(load), cuts.executions(load), assigning[-1] if is_always_set else None
    )
    return [editor.after(_end_of_update(editor, statement), _rebinding(editor, name, *detached))]


def _assigned_by(statement: ast.stmt) -> list[ast.AST]:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [one for target in targets for one in getattr(target, "elts", [target])]


def _end_of_update(editor: Editor, step: ast.stmt) -> ast.stmt:
    """The last of the steps and clears that follow one another."""
    block = editor.block_of(step)
    for statement in block[block.index(step) + 1 :]:
        text = editor.text(statement)
        if not isinstance(statement, ast.Expr) or not any(
            word in text for word in (".step(", ".zero_grad(", ".update()")
        ):
            break
        step = statement
    return step


def _on_entry(schedule: Schedule, cuts: Cuts, load: Load) -> list[Edit]:
    """Detaches a module's own state at the start of a method that runs once for each backward."""
    name, editor = dotted(load.node) or "", schedule.revision.editor(load)
    body = getattr(load.call.definition, "body", None)
    since = max((one.order for one in schedule.trace.backwards if one.order < schedule.backward.order), default=0)
    calls = {one.call for one in cuts.executions(load) if since < one.order < schedule.backward.order}
    if not name.startswith("self.") or len(calls) != 1 or not isinstance(body, list):
        raise Unfit
    statement = next(part for part in body if contains(part, load.node))
    if not isinstance(statement, ast.For | ast.While):
        raise Unfit
    return [editor.before(statement, _rebinding(editor, name, *_detached(editor, cuts.executions(load))))]


def _cut_between_iterations(schedule: Schedule, cuts: Cuts) -> list[Edit]:
    def change(load: Load) -> list[Edit]:
        for place in (_after_step, _on_entry):
            try:
                return place(schedule, cuts, load)
            except Unfit:
                continue
        return []

    def accept(loads: list[Load]) -> bool:
        return all(load.order >= schedule.last_write.order and change(load) for load in loads)

    return _few(change(load) for loads in cuts.search(accept) for load in loads)


def detach_carried(revision: Revision, fault: OverwrittenSave) -> Plan:
    schedule = Schedule(revision, fault)
    loop = schedule.repeating_loop or schedule.backward.site.iterates_after(fault.save.site)
    if loop is None or all(_is_older(root.site, schedule.backward, loop) for _, root in schedule.backward.roots):
        raise Unfit

    @cache
    def runs_again(backward: Backward) -> bool:
        own = parameters_of(schedule.owners(backward))
        fresh = (node for node in schedule.graph(backward).nodes if not _is_older(node.site, backward, loop))
        return any(parent.leaf in own for node in fresh for _, parent in node.parents)

    def is_spare(backward: Backward, node: Node) -> bool:
        """An old result is a constant only beside a new pass. Without one, it is what the loss trains through."""
        is_needed = node in schedule.wanted(backward) and not runs_again(backward)
        return _is_older(node.site, backward, loop) and not is_needed

    cuts = Cuts(schedule, is_spare)
    try:
        edits = _cut_between_iterations(schedule, cuts)
    except Unfit:
        edits = _cut_at_reads(revision, cuts)
    # A forward pass that no backward has used yet was run ahead for this one, and cutting it loses its gradient.
    is_run_ahead = all(node.first_backward is schedule.backward for node in schedule.stale) and not schedule.is_detour
    summary = "Detach what one iteration hands to the next, so that backward stays within the current one."
    return Plan(Strategy.DETACH_CARRIED, edits, summary, (_TRUNCATED, *[_NEVER_TRAINED] * is_run_ahead), is_run_ahead)
