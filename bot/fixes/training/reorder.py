"""Moves an update to after the backward that needs the old weights."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Final

from bot.autograd.events import Update, Write
from bot.faults.overwritten import OverwrittenSave
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, site_of
from bot.fixes.syntax import (
    bound_names,
    called_name,
    changed_names,
    dotted,
    leaves_early,
    read_names,
    receiver_of,
    start_of,
)
from bot.fixes.training import regroup
from bot.fixes.training.gradients import Change, restricted, without_leak_into_later
from bot.fixes.training.schedule import Schedule, parameters_of
from bot.model.kinds import Strategy

_AT_ONCE: Final = "Each batch's gradient is now applied at once. Before, it was applied during the next iteration."
_OLD_WEIGHTS: Final = (
    "Both gradients are now taken at the weights from before either step, "
    "and the later loss adds only to the gradients of its own optimizer's parameters."
)
_SWAPPED: Final = (
    "The two updates change places. Both gradients are taken at the weights from before either step, "
    "and any code between them sees the later update already made."
)
_LATER_UPDATE: Final = (
    "The update now runs after `backward()`. The gradient is taken at the values that the forward pass used, "
    "and any code between the two places sees those values too."
)


def uses_gradients(revision: Revision, write: Write) -> bool:
    """Whether it is an optimizer's step written by hand."""
    editor = revision.editor(write.site)
    loops = [outer for outer in editor.outwards(write.site.statement) if isinstance(outer, ast.For)]
    return any(getattr(part, "attr", "") == "grad" for part in ast.walk(loops[0] if loops else write.site.statement))


def _lifted(schedule: Schedule) -> tuple[list[ast.stmt], list[ast.stmt], ast.stmt]:
    """Within one block: the statements that update, all from the first of those on, and the one with the backward."""
    editor, final = schedule.editor, schedule.statement(schedule.backward.site)
    pairs = {editor.siblings(schedule.statement(write.site), final) for write in schedule.writes}
    updates, anchors = sorted({update for update, _ in pairs}, key=start_of), {anchor for _, anchor in pairs}
    anchor = anchors.pop()
    if anchors or schedule.repeating_loop or start_of(updates[-1]) > start_of(anchor):
        raise Unfit
    block = editor.block_of(anchor)
    return updates, block[block.index(updates[0]) : block.index(anchor)], anchor


def _builds_the_loss(schedule: Schedule, statement: ast.stmt) -> bool:
    return any(schedule.runs_in(statement, site) for site in {node.site for node in schedule.graph().nodes})


def _moved(schedule: Schedule, moving: list[ast.stmt], span: list[ast.stmt], anchor: ast.stmt) -> list[Edit]:
    edits, lines = [], []
    for statement in moving:
        passed = [one for one in (*span[span.index(statement) :], anchor) if one not in moving]
        is_entangled = any(
            bound_names(statement) & read_names(one) or read_names(statement) & changed_names(one) or leaves_early(one)
            for one in passed
        )
        has_backward = any(schedule.runs_in(statement, one.site) for one in schedule.trace.backwards)
        if is_entangled or has_backward or leaves_early(statement) or _builds_the_loss(schedule, statement):
            raise Unfit
        removal, own = schedule.editor.cut(statement)
        edits.append(removal)
        lines += own
    return [*edits, schedule.editor.after(anchor, lines)]


def _follows_the_step(schedule: Schedule, statement: ast.stmt) -> bool:
    """Clearing, clipping weights, averaging them and advancing a scheduler have to stay behind the step."""
    stepped, others = parameters_of(schedule.early_steps), parameters_of(schedule.owners())
    start, end = schedule.early_steps[0].order, schedule.backward.order
    clears = [one for one in schedule.updates("zero_grad", start, end) if schedule.runs_in(statement, one.site)]
    if parameters_of(clears) & stepped:
        if parameters_of(clears) & others:
            raise Unfit
        return True
    receivers = {(dotted(receiver_of(part)) or "").lower(): called_name(part) for part in ast.walk(statement)}
    if any("scaler" in name and method == "update" for name, method in receivers.items()):
        raise Unfit  # the scale would change between the two steps
    if any("sched" in name and method == "step" for name, method in receivers.items()):
        return True
    if "requires_grad" in schedule.editor.text(statement):
        return False
    loads = (load for storage in stepped for load in schedule.revision.loads_of(storage) if start < load.order < end)
    reads_weights = any(schedule.runs_in(statement, site_of(load)) for load in loads)
    return reads_weights and not _builds_the_loss(schedule, statement)


def _delay_steps(schedule: Schedule) -> Change:
    updates, span, anchor = _lifted(schedule)
    stepped, start = parameters_of(schedule.early_steps), schedule.cutoff.order
    if not stepped or not schedule.owners() or stepped & parameters_of(schedule.owners()):
        raise Unfit
    # Until the step comes, its gradients have to stay as they are.
    for backward in schedule.trace.backwards:
        is_passed = any(schedule.runs_in(one, backward.site) for one in (*span, anchor))
        if is_passed and not schedule.is_same_backward(backward):
            waiting = [step for step in schedule.early_steps if step.order < backward.order]
            if not backward.site.iterates_after(schedule.backward.site) and backward.parameters & parameters_of(
                waiting
            ):
                raise Unfit
    clears = (one for one in schedule.updates("zero_grad", start, float("inf")) if one.parameters & stepped)
    if any(schedule.runs_in(anchor, one.site) for one in clears):
        raise Unfit
    moving = [one for one in span if one in updates or _follows_the_step(schedule, one)]
    change = restricted(schedule, schedule.backward) + Change(_moved(schedule, moving, span, anchor), [_OLD_WEIGHTS])
    return change + without_leak_into_later(schedule, change)


def _swap_updates(schedule: Schedule) -> list[Edit]:
    """For a helper that clears, differentiates and steps in one call: the later call goes first."""
    updates, span, anchor = _lifted(schedule)
    steps, inside = [*schedule.early_steps, *schedule.owners()], []
    if not isinstance(anchor, ast.Expr | ast.Assign) or not schedule.owners():
        raise Unfit
    for statement in (*updates, anchor):
        backwards = [one for one in schedule.trace.backwards if schedule.runs_in(statement, one.site)]
        clears = schedule.updates("zero_grad", 0, backwards[-1].order if backwards else 0)
        cleared = parameters_of(one for one in clears if schedule.runs_in(statement, one.site))
        own = [step for step in steps if schedule.runs_in(statement, step.site)]
        # Each has to clear just before its own backward, or the other loss would leak in.
        if not own or not parameters_of(own) <= cleared or any(_clears_last(schedule, step) for step in own):
            raise Unfit
        inside += own
    is_entangled = any(
        changed_names(one) & read_names(anchor) or bound_names(anchor) & read_names(one) or leaves_early(one)
        for one in span
    )
    if (
        is_entangled
        or len(inside) < len(steps)
        or parameters_of(schedule.early_steps) & parameters_of(schedule.owners())
    ):
        raise Unfit
    removal, lines = schedule.editor.cut(anchor)
    return [schedule.editor.before(updates[0], lines), removal]


def _clears_last(schedule: Schedule, step: Update) -> bool:
    following = schedule.updates("zero_grad", step.order, float("inf"))[:1]
    return any(one.site.call is step.site.call for one in following)


def _delayed(schedule: Schedule) -> Plan:
    change = _delay_steps(schedule)
    summary = "Take the later loss's gradient, for its own parameters only, before the first optimizer steps."
    return Plan(Strategy.REORDER, change.edits, summary, tuple(change.caveats))


def _swapped(schedule: Schedule) -> Plan:
    summary = "Make the later update first, while the weights that its loss went through are unchanged."
    return Plan(Strategy.REORDER, _swap_updates(schedule), summary, (_SWAPPED,))


def _is_read_afterwards(schedule: Schedule) -> bool:
    """Whether the loss also comes from a pass with the updated weights, which a later update would take from it."""
    written = {one.tensor.storage: one.order for one in schedule.writes if one.tensor.storage.role == "parameter"}
    reads = ((node, parent.leaf) for node in schedule.graph().nodes for _, parent in node.parents if parent.leaf)
    return any(node.order > written.get(weight, node.order) for node, weight in reads)


def reorder(revision: Revision, fault: OverwrittenSave) -> Plan:
    schedule = Schedule(revision, fault)
    if fault.write.form != "step":
        if fault.write.node is not None or uses_gradients(revision, fault.write) or _is_read_afterwards(schedule):
            raise Unfit
        edits = _moved(schedule, *_lifted(schedule))
        return Plan(Strategy.REORDER, edits, "Move the update to after `backward()`.", (_LATER_UPDATE,))
    if schedule.is_swapped:
        edits = _moved(schedule, *_lifted(schedule))
        return Plan(Strategy.REORDER, edits, "Move `step()` to after the `backward()` that it applies.", (_AT_ONCE,))
    for way in (_delayed, _swapped, regroup.merge_steps, regroup.split_loop):
        with suppress(Unfit):
            return way(schedule)
    return regroup.step_after_loop(schedule)
