"""Runs the stale part of a forward pass again, or only, after the update."""

from __future__ import annotations

import ast
import re
from typing import Final

from bot.autograd.events import Node, ancestors
from bot.engine.guards import ALWAYS
from bot.engine.sites import Loop
from bot.faults.overwritten import OverwrittenSave
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision
from bot.fixes.syntax import (
    FUNCTIONS,
    bound_names,
    called_name,
    changed_names,
    contains,
    dotted,
    in_scope,
    leaves_early,
    read_names,
    receiver_of,
    start_of,
)
from bot.fixes.training.carried import Inheritance, iteration_of
from bot.fixes.training.gradients import Change, without_leak_into_earlier, without_leak_into_later
from bot.fixes.training.naming import is_same_object
from bot.fixes.training.reorder import uses_gradients
from bot.fixes.training.schedule import Schedule, statement_in
from bot.model.kinds import Strategy

_MAX_LINES: Final = 24
_FEW_LINES: Final = 10
_HAS_EFFECTS: Final = frozenset({"next", "step", "sample", "multinomial", "pop", "update", "reset", "print", "push"})
_DRAWS_ACTIONS: Final = re.compile(r"\.sample\(\)|multinomial\(")
_MEANT_TO_BE_OLD: Final = re.compile(r"(?i)(^|[_.])(old|prev|previous|fixed)($|_)")
_NEW_WEIGHTS: Final = "The later loss is now computed with the weights from after the update, not from before it."
_REBUILT: Final = (
    "What was computed once before the loop is now computed in each iteration, from the current weights. "
    "Its value follows the training, and the parameters behind it learn through it in every step. "
    "Any dropout or BatchNorm in it runs each time too."
)
_EXTRA_PASS: Final = (
    "That costs one more forward pass, in which dropout and other noise are drawn anew "
    "and BatchNorm's running statistics are updated once more."
)


def _leading_up_to(editor: Editor, anchor: ast.stmt) -> list[ast.stmt]:
    """The statements that are sure to run before the anchor, in order. A loop around it stands for its whole body."""
    sequence: list[ast.stmt] = []
    for outer in editor.outwards(anchor):
        if isinstance(outer, FUNCTIONS):
            break
        if isinstance(outer, ast.stmt):
            block = editor.block_of(outer)
            is_loop = outer is not anchor and isinstance(outer, ast.For | ast.While)
            sequence = block[: block.index(outer) + is_loop] + sequence
    return sequence


def _closed(sequence: list[ast.stmt], needed: set[ast.stmt]) -> list[ast.stmt]:
    """The needed statements, with those that give their inputs back the values they had the first time."""
    changes = [changed_names(statement) for statement in sequence]
    chosen = {at for at, statement in enumerate(sequence) if statement in needed}
    pending = sorted(chosen)
    while pending:
        at = pending.pop()
        statement = sequence[at]
        own = bound_names(statement) if isinstance(statement, ast.With | ast.If | ast.For) else set()
        for name in read_names(statement):
            if not any(name in changed for changed in changes[at:]):
                continue
            source = max((earlier for earlier in range(at) if name in changes[earlier]), default=None)
            if name in own and _is_set_first(statement, name):
                continue
            if source is None or (source not in chosen and not isinstance(sequence[source], ast.Assign)):
                raise Unfit
            if source not in chosen:
                chosen.add(source)
                pending.append(source)
    for at in chosen:  # running it again must not undo what came after it
        if any(changes[at] & changes[later] for later in range(at, len(sequence)) if later not in chosen):
            raise Unfit
    return [sequence[at] for at in sorted(chosen)]


def _is_set_first(compound: ast.stmt, name: str) -> bool:
    """Whether a compound statement assigns the name before it first reads it."""
    reads = [
        part for part in ast.walk(compound) if dotted(part) == name and isinstance(getattr(part, "ctx", 0), ast.Load)
    ]
    for part in in_scope(compound):
        if isinstance(part, ast.AugAssign) and dotted(part.target) == name:
            return False
        if isinstance(part, ast.Assign) and name in bound_names(part):
            return all(
                start_of(read) > start_of(part) and not contains(part, read)
                for read in reads
                if isinstance(read, ast.expr)
            )
        if isinstance(part, ast.For) and name in bound_names(part.target):
            return True
    return False


def check_repeatable(schedule: Schedule, statement: ast.stmt, old: set[Node]) -> None:
    kinds = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.With, ast.If, ast.For)
    is_append = isinstance(statement, ast.Expr) and called_name(statement.value) == "append"
    if not (isinstance(statement, kinds) or is_append or _is_own_forward(statement)) or leaves_early(statement):
        raise Unfit
    if schedule.trains_in(statement) or any(called_name(part) in _HAS_EFFECTS for part in ast.walk(statement)):
        raise Unfit
    if any(_MEANT_TO_BE_OLD.search(name) for name in bound_names(statement)):
        raise Unfit
    if any(one.tensor.storage.is_state and schedule.runs_in(statement, one.site) for one in schedule.trace.writes):
        raise Unfit
    if any(node.leaf and schedule.runs_in(statement, node.site) for node in schedule.graph().nodes):
        raise Unfit  # it would make new parameters, which no optimizer holds
    # An action that is drawn again is no longer the one that earned the reward.
    inner = {site.call for node in old if schedule.runs_in(statement, node.site) for site in node.site.stack()}
    for call in inner - {site.call for site in schedule.backward.site.stack()}:
        first, last = getattr(call.definition, "lineno", 1), getattr(call.definition, "end_lineno", 0)
        if any(map(_DRAWS_ACTIONS.search, schedule.revision.tree.lines(call.path)[first - 1 : last])):
            raise Unfit


def _modes_after(statements: list[ast.stmt]) -> set[str | None]:
    """The modules that these statements leave in evaluation mode."""
    calls = (part for statement in statements for part in ast.walk(statement) if isinstance(part, ast.Call))
    switches = sorted(
        (call for call in calls if called_name(call) in ("train", "eval") and not call.args), key=start_of
    )
    last = {dotted(receiver_of(call)): called_name(call) for call in switches}
    return {module for module, mode in last.items() if mode == "eval"}


def _is_own_forward(statement: ast.AST) -> bool:
    """`self.forward()`, which takes its inputs from the object and leaves its results there."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and dotted(receiver_of(call)) == "self" and not call.args and not call.keywords


def _anchor(schedule: Schedule) -> ast.stmt:
    """The statement that first uses the stale results after the update."""
    editor, final = schedule.editor, schedule.statement(schedule.backward.site)
    later = [node for node in schedule.tainted if node.order > schedule.cutoff.order]
    first = schedule.statement(min(later, key=lambda node: node.order).site) if later else final
    anchor = final if first is final else editor.siblings(first, final)[0]
    block = editor.block_of(anchor)
    previous = block[block.index(anchor) - 1]
    if anchor is final and block[0] is not anchor and called_name(getattr(previous, "value", None)) == "zero_grad":
        is_for_it = any(
            one.site.statement is previous and one.parameters & schedule.backward.parameters
            for one in schedule.trace.updates
        )
        anchor = previous if is_for_it else anchor
    return anchor


def _movable(editor: Editor, sequence: list[ast.stmt], chosen: list[ast.stmt], anchor: ast.stmt) -> set[ast.stmt]:
    """The statements whose results nothing reads before the anchor, so that their first run can go."""
    moved: set[ast.stmt] = set()
    for statement in reversed(chosen):
        names = changed_names(statement)
        staying = [later for later in sequence[sequence.index(statement) + 1 :] if later not in moved]
        is_local = names and all("." not in name for name in names) and statement in editor.block_of(anchor)
        if is_local and not any(names & read_names(later) or leaves_early(later) for later in staying):
            moved.add(statement)
    return moved


def _built_before(schedule: Schedule, loop: Loop) -> set[Node]:
    """All that a result from before the loop was built from: a part that saved nothing is out of date too."""
    if Inheritance(schedule, schedule.backward, loop).compares:
        raise Unfit  # it is meant to be old
    stale = [(ALWAYS, node) for node in schedule.tainted if iteration_of(node.site, loop) is None]
    return {node for node in ancestors(stale) if not node.leaf and statement_in(schedule.call, node.site)}


def _statements_again(schedule: Schedule, old: set[Node]) -> tuple[list[Edit], list[str], bool]:
    editor, update = schedule.editor, schedule.statement(schedule.cutoff.site)
    loop = schedule.repeating_loop
    is_run_ahead = loop is not None and all(any(one.loop is loop for one in node.site.loops) for node in old)
    if is_run_ahead:
        if any(node.first_backward not in (None, schedule.backward) for node in old):
            raise Unfit
        anchor, sequence = update, [*_leading_up_to(editor, update), update]
    else:
        old = old | _built_before(schedule, loop) if loop else old
        anchor = _anchor(schedule)
        sequence = _leading_up_to(editor, anchor)
    needed = set()
    for statement in {schedule.statement(node.site) for node in old}:
        holders = [outer for outer in sequence if contains(outer, statement) and not contains(outer, anchor)]
        if not holders:
            raise Unfit
        needed.add(holders[0])
    start = min(map(sequence.index, needed))
    # A loop around the anchor changes its variables only for statements that stand before it.
    chosen = _closed([one for at, one in enumerate(sequence) if at > start or not contains(one, anchor)], needed)
    passed = [one for one in sequence if one is anchor or not contains(one, anchor)]
    for statement in chosen:
        check_repeatable(schedule, statement, old)
        if _modes_after([one for one in passed if start_of(one) < start_of(statement)]) != _modes_after(passed):
            raise Unfit  # dropout and BatchNorm would behave otherwise the second time
    moved = set() if is_run_ahead else _movable(editor, sequence, chosen, anchor)
    edits, lines = [], []
    for statement in chosen:
        if statement in moved:
            removal, own = editor.cut(statement)
            edits.append(removal)
        lines += own if statement in moved else editor.copy(statement)
    edits.append(editor.after(anchor, lines) if is_run_ahead else editor.before(anchor, lines))
    return edits, lines, len(moved) < len(chosen)


def _own_forward_again(schedule: Schedule, old: set[Node]) -> tuple[list[Edit], list[str], bool]:
    """For a model whose `forward()` was called from another of its methods."""
    here = next(site for site in schedule.backward.site.stack() if site.call is schedule.call)
    calls = {
        next(
            (
                site.statement
                for site in node.site.stack()
                if _is_own_forward(site.statement) and is_same_object(site, here)
            ),
            None,
        )
        for node in old
    }
    statement = calls.pop()
    if (
        calls
        or statement is None
        or schedule.repeating_loop
        or "forward" not in called_name(getattr(statement, "value", None))
    ):
        raise Unfit
    lines = [ast.unparse(statement)]
    return [schedule.editor.before(_anchor(schedule), lines)], lines, True


def recompute(revision: Revision, fault: OverwrittenSave) -> Plan:
    schedule = Schedule(revision, fault)
    if schedule.is_swapped or not (fault.write.form == "step" or uses_gradients(revision, fault.write)):
        raise Unfit
    return run_again(schedule)


def run_again(schedule: Schedule) -> Plan:
    if schedule.has_lost_graph:
        raise Unfit
    old = {node for node in schedule.tainted if node.order < schedule.cutoff.order}
    is_here = all(statement_in(schedule.call, node.site) for node in old)
    edits, lines, is_repeated = (_statements_again if is_here else _own_forward_again)(schedule, old)
    if len(lines) > _MAX_LINES:
        raise Unfit
    loop = schedule.repeating_loop
    if loop and any(iteration_of(node.site, loop) is None for node in old):
        summary = "Build the tensor inside the loop, so that each iteration's graph holds the current weights."
        return Plan(Strategy.RECOMPUTE, edits, summary, (_REBUILT,), len(lines) > _FEW_LINES)
    change = Change(edits, [f"{_NEW_WEIGHTS} {_EXTRA_PASS}" if is_repeated else _NEW_WEIGHTS])
    change += without_leak_into_later(schedule) + without_leak_into_earlier(schedule)
    verb = "Run the forward pass of the later loss again" if is_repeated else "Compute the later loss"
    summary = f"{verb} after the update, so that its graph holds the current weights."
    return Plan(Strategy.RECOMPUTE, change.edits, summary, tuple(change.caveats), len(lines) > _FEW_LINES)
