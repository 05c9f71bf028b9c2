"""Lets every backward through one graph finish before any step: merges steps, or moves them out of a loop."""

from __future__ import annotations

import ast
import re
from typing import Final

from bot.autograd.events import Update
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan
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
from bot.fixes.training.gradients import restricted
from bot.fixes.training.schedule import Schedule, parameters_of
from bot.model.kinds import Strategy

_ONE_STEP: Final = (
    "There is now one update where there were two. It applies the sum of both losses' gradients, "
    "taken at the weights from before it."
)
_ONE_STEP_A_LOOP: Final = (
    "There is now one update for the whole loop, not one for each iteration. It applies the sum of their gradients, "
    "taken at the weights that the forward passes used, so the learning rate may need another look."
)
_FEWER_DECAYS: Final = "The scheduler still advances once for each update, and so less often than before."
_GRADIENTS: Final = re.compile(r"(?<!no_)(?<!requires_)grad(?!ient)|\.step\(")
_REPORTS: Final = re.compile(r"print|append|log|info|debug|add_scalar|write|set_(description|postfix)")
_TWO_LOOPS: Final = (
    "All the gradients are now taken at the weights from before any step, "
    "and each loss adds only to the gradients of its own optimizer's parameters."
)


def _bare_call(update: Update, block: list[ast.stmt]) -> ast.stmt:
    """The statement of the block that makes this call and does nothing else. A scaler's step has an argument."""
    statement, call = update.site.statement, update.site.node
    if statement not in block or not isinstance(statement, ast.Expr) or statement.value is not call:
        raise Unfit
    if update.action == "step" and getattr(call, "args", None):
        raise Unfit
    return statement


def _touches_gradients(schedule: Schedule, statement: ast.stmt) -> bool:
    """By its words, or because it calls something for an effect that we cannot name."""
    if _GRADIENTS.search(schedule.editor.text(statement)):
        return True
    calls = (part.value for part in ast.walk(statement) if isinstance(part, ast.Expr))
    return any(not _REPORTS.match(called_name(call)) and called_name(call) != "backward" for call in calls)


def _advances_a_scheduler(statement: ast.stmt) -> bool:
    call = getattr(statement, "value", None)
    return called_name(call) == "step" and "sched" in (dotted(receiver_of(call)) or "").lower()


def merge_steps(schedule: Schedule) -> Plan:
    """One optimizer steps between two backward passes, and again after the second."""
    early, later = schedule.early_steps, schedule.owners()
    if schedule.repeating_loop or not early or {one.owner for one in early} != {one.owner for one in later}:
        raise Unfit
    final = schedule.statement(schedule.backward.site)
    block = schedule.editor.block_of(final)
    for step in later:
        _bare_call(step, block)
    clears = schedule.updates("zero_grad", early[0].order, schedule.backward.order)
    removed = {_bare_call(one, block) for one in (*early, *clears)}
    between = block[min(map(block.index, removed)) : block.index(final)]
    following = {ast.dump(one) for one in block[block.index(final) :]}
    schedulers = {one for one in between if _advances_a_scheduler(one) and ast.dump(one) in following}
    removed |= schedulers
    staying = [one for one in between if one not in removed]
    is_entangled = any(
        leaves_early(one) or schedule.trains_in(one) or _touches_gradients(schedule, one) for one in staying
    )
    if is_entangled or not parameters_of(clears) <= parameters_of(early) or final in removed:
        raise Unfit
    edits = [schedule.editor.cut(statement)[0] for statement in sorted(removed, key=start_of)]
    return Plan(
        Strategy.REORDER,
        edits,
        "Step once, after both `backward()` calls.",
        (_ONE_STEP, *[_FEWER_DECAYS] * bool(schedulers)),
    )


def _loop_and_steps(schedule: Schedule) -> tuple[ast.For, list[Update]]:
    loop = schedule.repeating_loop
    if loop is None or not isinstance(loop.node, ast.For) or loop.node.orelse or any(map(leaves_early, loop.node.body)):
        raise Unfit
    if any(iteration.loop is loop for node in schedule.stale for iteration in node.site.loops):
        raise Unfit  # a graph that the loop itself builds is a carried one
    steps = [one for one in schedule.updates("step", 0, float("inf")) if any(i.loop is loop for i in one.site.loops)]
    if len({_bare_call(step, loop.node.body) for step in steps}) != 1:
        raise Unfit
    return loop.node, steps


def split_loop(schedule: Schedule) -> Plan:
    """A loop over optimizers and their losses becomes one that differentiates and one that steps."""
    loop, steps = _loop_and_steps(schedule)
    editor, statement = schedule.editor, steps[0].site.statement
    sources = [part for part in ast.walk(loop.iter) if isinstance(part, ast.Call)]
    is_repeatable = all(called_name(call) in ("zip", "enumerate", "range", "len", "items") for call in sources)
    assigned = set().union(*map(changed_names, loop.body))
    if (
        statement is not loop.body[-1]
        or not is_repeatable
        or assigned & (read_names(statement) | read_names(loop.iter))
    ):
        raise Unfit
    editor.copy(statement)  # it has to stand on a line of its own
    is_shared = sum(len(step.parameters) for step in steps) > len(parameters_of(steps))
    if is_shared or loop.iter.end_lineno != loop.lineno:
        raise Unfit
    change = restricted(schedule, schedule.backward)
    header = f"{editor.indent(loop)}for {editor.text(loop.target)} in {editor.text(loop.iter)}:\n"
    edits = [*change.edits, editor.insert((statement.lineno, 0), header)]
    summary = "Take every loss's gradient, for its own parameters only, before any optimizer steps."
    return Plan(Strategy.REORDER, edits, summary, (_TWO_LOOPS, *change.caveats))


def step_after_loop(schedule: Schedule) -> Plan:
    """Each iteration differentiates a forward pass of its own, and all were made before the loop."""
    loop, steps = _loop_and_steps(schedule)
    editor, step = schedule.editor, steps[0].site.statement
    is_unused = all(node.first_backward is schedule.backward for node in schedule.stale)
    if not is_unused or len({one.owner for one in steps}) > 1 or read_names(step) & bound_names(loop):
        raise Unfit
    backward = editor.within(loop.body, schedule.statement(schedule.backward.site))
    inside = [one for one in schedule.updates("zero_grad", 0, float("inf")) if schedule.runs_in(loop, one.site)]
    clears = {_bare_call(one, loop.body) for one in inside}
    if backward is None or len(clears) != 1:
        raise Unfit
    # Clipping, the step, a scheduler and a late clear leave the loop together, so they have to end it.
    position = loop.body.index(backward)
    touching = [one for one in loop.body[position + 1 :] if _touches_gradients(schedule, one)]
    early = [one for one in loop.body[:position] if _touches_gradients(schedule, one)]
    own = set().union(*map(bound_names, touching))
    reads_the_loop = any((read_names(one) - own) & bound_names(loop) for one in touching)
    if (
        step not in touching
        or touching != loop.body[-len(touching) :]
        or reads_the_loop
        or not clears.issuperset(early)
    ):
        raise Unfit
    edits = [edit for statement in touching for edit in _dedented(schedule, statement, loop)]
    for clear in early:
        removal, lines = editor.cut(clear)
        edits += [editor.before(loop, lines), removal]
    caveats = (_ONE_STEP_A_LOOP, *[_FEWER_DECAYS] * any(map(_advances_a_scheduler, touching)))
    return Plan(Strategy.REORDER, edits, "Add up the loop's gradients, and step once after it.", caveats)


def _dedented(schedule: Schedule, statement: ast.stmt, loop: ast.For) -> list[Edit]:
    editor = schedule.editor
    numbers = [number for number, line in enumerate(editor.copy(statement), statement.lineno) if line.strip()]
    indent = editor.indent(statement)
    if not all(editor.lines[number - 1].startswith(indent) for number in numbers):
        raise Unfit
    return [Edit(editor.path, (number, 0), (number, len(indent)), editor.indent(loop)) for number in numbers]
