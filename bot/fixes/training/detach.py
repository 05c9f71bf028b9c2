"""Cuts a loss off from a graph that it is not meant to train."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import Final

from bot.autograd.events import Backward, Load, Node, Tensor, ancestors
from bot.engine.guards import ALWAYS
from bot.engine.sites import Loop
from bot.engine.values import Seq, Unknown, Value
from bot.faults.overwritten import OverwrittenSave
from bot.faults.second_backward import SecondBackward
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit, Unfit
from bot.fixes.plan import Plan, Revision, is_tensor, items_of, options_of, site_of
from bot.fixes.syntax import (
    FUNCTIONS,
    called_name,
    can_assign,
    changed_names,
    contains,
    dotted,
    leaves_early,
    receiver_of,
    start_of,
)
from bot.fixes.training.carried import Inheritance, Role, iteration_of
from bot.fixes.training.cuts import Cuts, nodes_of
from bot.fixes.training.gradients import without_leak_into_later
from bot.fixes.training.naming import is_same_object
from bot.fixes.training.schedule import Schedule, route
from bot.model.kinds import Strategy

_MAX_CUTS: Final = 5
_RECURRENT: Final = re.compile("lstm|gru|rnn")
_DETACHED_INPUT: Final = (
    "The later loss no longer sends a gradient into the network that has already stepped. "
    "It is still computed from that network's output before the step."
)
_NEVER_TRAINED: Final = (
    "No earlier backward has used the carried result either. If the network is meant to learn through it, "
    "compute it again after the step instead."
)
_BY_ROLE: Final = {
    Role.FOREIGN: "The detached value no longer takes the loss's gradient into a network that it does not train.",
    Role.STATE: (
        "Gradients no longer flow back into earlier iterations: what is carried over counts as a constant. "
        "Its values are unchanged. What an iteration computes and uses itself still gets its gradient."
    ),
    Role.TOTAL: (
        "The running sum keeps its value, but each of its terms now gives a gradient only in the first update "
        "that follows it, and not again in every later one."
    ),
    Role.TARGET: (
        "The earlier result becomes a fixed target: the network learns only through the new pass that is compared "
        "with it. If it is meant to learn through both, compute that result in each iteration instead."
    ),
}


def _is_surely_tensor(value: Value) -> bool:
    """What unseen code returned may as well be a tuple, until a tensor's op has taken it."""
    return all(isinstance(one, Tensor) or (isinstance(one, Unknown) and one.is_foreign) for one in options_of(value))


def _is_from_optional_rnn(revision: Revision, load: Load) -> bool:
    """Where an option picks the recurrent layer, the state is a tensor for a GRU and a pair for an LSTM."""
    inner = (one for node in nodes_of(load) for one in ancestors([(ALWAYS, node)]) if one.site.node is node.site.node)
    nodes = (node for node in inner if any(_RECURRENT.match(save.op) for save in node.saves))
    made = (parent.site for node in nodes for _, parent in node.parents if parent.leaf)
    for site in made:
        editor = revision.editor(site)
        around = takewhile(lambda outer: not isinstance(outer, FUNCTIONS), editor.outwards(site.node))
        is_chosen = any(isinstance(one, ast.IfExp) or getattr(one, "orelse", None) for one in around)
        if is_chosen or not _RECURRENT.match(called_name(site.node).lower()):
            return True
    return False


def _detached(revision: Revision, executions: list[Load], within: ast.AST | None = None) -> tuple[str, str | None]:
    """The expression, detached to suit all that it may hold, and the test that it needs first, if any.

    `within` limits the assignments that can have given it its value.
    """
    editor, node = revision.editor(executions[0]), executions[0].node
    text = editor.text(node)
    values = [option for load in executions for option in options_of(load.value)]
    sequences = [value for value in values if isinstance(value, Seq)]
    tensors = list(filter(is_tensor, values))
    # Only reads of tensors are traced, so a first iteration without one held something else.
    starts_plain = not within and not any(all(one.number == 0 for one in load.loops) for load in executions)
    is_mixed = len(tensors) + len(sequences) < len(values)
    may_be_plain = editor.may_be_plain(node, within) or starts_plain or (is_mixed and not within)
    is_either = (tensors and sequences) or any(_is_from_optional_rnn(revision, load) for load in executions)
    if not all(map(_is_surely_tensor, tensors)) and not is_either:
        raise Unfit
    if (is_either or (may_be_plain and not sequences)) and not editor.imports_torch:
        raise Unfit
    if not sequences and not is_either:
        return f"{text}.detach()", f"torch.is_tensor({text})" if may_be_plain else None
    rebuilt = _rebuilt(text, sequences, ("part", "piece"))
    if is_either:
        if " for piece in " in rebuilt or (not tensors and rebuilt.startswith("[")):
            raise Unfit
        rebuilt = f"{text}.detach() if torch.is_tensor({text}) else {rebuilt}"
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
    if not cuts.is_harmless(load) or (isinstance(parent, ast.AugAssign) and parent.target is load.node):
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
        if not all(_is_surely_tensor(one.value) for one in executions):
            raise Unfit
        return editor.call_on(load.node, "detach")
    if isinstance(parent, ast.Attribute):
        if not all(_is_surely_tensor(one) for read in executions for one in options_of(read.value) if is_tensor(one)):
            raise Unfit
        if holds_items:
            raise Unfit
        return editor.call_on(load.node, "detach")  # a tensor's method is called on it
    text, test = _detached(revision, executions)
    if test:
        text = f"({text})" if " if " in text else text
        text = f"{text} if {test} else {editor.text(load.node)}"
    if " if " in text and not isinstance(parent, ast.Call | ast.keyword | ast.List | ast.Tuple):
        text = f"({text})"
    return [editor.replace(load.node, text)]


def _cut(cuts: Cuts, change: Callable[[Load], list[Edit]]) -> dict[Load, list[Edit]]:
    """The edit for each read of the cut that is nearest to the loss."""

    def accept(loads: list[Load]) -> bool:
        try:
            return all(map(change, loads))
        except Unfit:
            return False

    return {load: change(load) for loads in cuts.search(accept) for load in loads}


def _few(changes: Iterable[list[Edit]]) -> list[Edit]:
    distinct = dict.fromkeys(map(tuple, changes))
    if not 0 < len(distinct) <= _MAX_CUTS:
        raise Unfit
    return [edit for change in distinct for edit in change]


def without_detour(schedule: Schedule) -> list[Edit]:
    """Parts a loss from stale nodes that lead to none of its own parameters."""
    if not schedule.is_detour:
        raise Unfit

    def is_spare(backward: Backward, node: Node) -> bool:
        if not schedule.own_parameters(backward):  # the analysis may have stopped before its step
            return schedule.is_same_backward(backward)
        return node not in schedule.wanted(backward)

    cuts = Cuts(schedule, is_spare)
    return _few(_cut(cuts, lambda load: _at_read(schedule.revision, cuts, load)).values())


def detach_input(revision: Revision, fault: OverwrittenSave | SecondBackward) -> Plan:
    schedule = Schedule(revision, fault)
    edits = without_detour(schedule)
    leak = without_leak_into_later(schedule)
    summary = "Detach the stepped network's output where the later loss uses it."
    return Plan(Strategy.DETACH_INPUT, edits + leak.edits, summary, (_DETACHED_INPUT, *leak.caveats))


def after_step(schedule: Schedule, cuts: Cuts, load: Load) -> list[Edit]:
    """Detaches the variable once the iteration is done with it."""
    name, site = dotted(load.node), site_of(load)
    for update in reversed(schedule.cutoff.site.stack()):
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
    statement = max([_with_other_arms(editor, statement), *assigning[-1:]], key=start_of)
    is_always_set = update.call is load.call and assigning and name in map(dotted, _assigned_by(assigning[-1]))
    detached = _detached(schedule.revision, cuts.executions(load), assigning[-1] if is_always_set else None)
    return [editor.after(_end_of_update(editor, statement), _rebinding(editor, name, *detached))]


def _with_other_arms(editor: Editor, step: ast.stmt) -> ast.stmt:
    """The `if` around a step, where each arm makes one of its own, such as with and without a gradient scaler."""
    outer = editor.parent(step)
    if not isinstance(outer, ast.If) or leaves_early(outer):
        return step
    arms = ([called_name(part) for one in arm for part in ast.walk(one)] for arm in (outer.body, outer.orelse))
    return _with_other_arms(editor, outer) if all("step" in calls for calls in arms) else step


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
    return [editor.before(statement, _rebinding(editor, name, *_detached(schedule.revision, cuts.executions(load))))]


def _can_skip_backward(schedule: Schedule, load: Load, loop: Loop) -> bool:
    """Whether an iteration can make this read and no backward, as when several are differentiated together."""
    reads = {site.statement for site in site_of(load).stack()}
    for site in schedule.backward.site.stack():
        if iteration_of(site, loop) is None:
            continue
        editor = schedule.revision.editor(site)
        for outer in editor.outwards(site.statement):
            if outer is loop.node or not isinstance(outer, ast.stmt) or isinstance(outer, FUNCTIONS):
                break
            block = editor.block_of(outer)
            earlier = [one for one in block[: block.index(outer)] if not isinstance(one, ast.Return)]
            is_skipped = any(
                leaves_early(one) and any(isinstance(part, ast.Continue | ast.Return) for part in ast.walk(one))
                for one in earlier
            )
            arms = (outer.body, outer.orelse) if isinstance(outer, ast.If) else ()
            is_optional = not all(any("backward" in editor.text(one) for one in arm) for arm in arms)
            if is_skipped or (is_optional and not any(outer in editor.outwards(read) for read in reads)):
                return True
    return False


def detach_carried(revision: Revision, fault: OverwrittenSave | SecondBackward) -> Plan:
    schedule = Schedule(revision, fault)
    loop = schedule.repeating_loop
    if loop is None and isinstance(fault, OverwrittenSave):
        loop = schedule.backward.site.iterates_after(fault.save.site)
    if loop is None:
        raise Unfit

    @cache
    def inherited(backward: Backward) -> Inheritance:
        return Inheritance(schedule, backward, loop)

    @cache
    def role_of(backward: Backward, node: Node) -> Role:
        reads = {(route(site_of(load)), iteration_of(site_of(load), loop)) for load in cuts.reads_of(node)}
        return inherited(backward).role_of(node, is_cached=len({place for place, _ in reads}) < len(reads))

    def roles_of(load: Load) -> set[Role]:
        return {role_of(schedule.backward, node) for node in nodes_of(load) & schedule.tainted} - {Role.NEEDED}

    def is_read_too_often(load: Load) -> bool:
        return bool(roles_of(load) - {Role.FOREIGN, Role.TARGET}) and _can_skip_backward(schedule, load, loop)

    def between_iterations(load: Load) -> list[Edit]:
        is_made_here = all(iteration_of(node.site, loop) for node in nodes_of(load) & schedule.tainted)
        if load.order < schedule.cutoff.order or not is_made_here:
            raise Unfit
        with suppress(Unfit):
            return after_step(schedule, cuts, load)
        return [] if is_read_too_often(load) else _on_entry(schedule, cuts, load)

    def at_read(load: Load) -> list[Edit]:
        return [] if is_read_too_often(load) else _at_read(revision, cuts, load)

    if all(inherited(schedule.backward).is_old(root) for _, root in schedule.backward.roots):
        raise Unfit
    cuts = Cuts(schedule, lambda backward, node: role_of(backward, node) is not Role.NEEDED)
    try:
        edits = _few((changes := _cut(cuts, between_iterations)).values())
    except Unfit:
        edits = _few((changes := _cut(cuts, at_read)).values())
    # A forward pass that no backward has used yet was run ahead for this one, and cutting it loses its gradient.
    is_run_ahead = all(node.first_backward is schedule.backward for node in schedule.stale) and not schedule.is_detour
    roles = {role for load in changes for role in roles_of(load) or [Role.STATE]}
    caveats = [text for role, text in _BY_ROLE.items() if role in roles]
    summary = "Detach what one iteration hands to the next, so that backward stays within the current one."
    return Plan(Strategy.DETACH_CARRIED, edits, summary, (*caveats, *[_NEVER_TRAINED] * is_run_ahead), is_run_ahead)
