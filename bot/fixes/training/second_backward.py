"""Plans for a backward that meets a freed graph: whichever keeps every parameter learning."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final

from bot.autograd.events import Forward, Load, Node, Storage, ancestors
from bot.engine.guards import ALWAYS
from bot.faults.second_backward import SecondBackward
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision, tensors_of
from bot.fixes.syntax import bound_names, called_name, contains, dotted, read_names, targets_of
from bot.fixes.training.carried import is_linear
from bot.fixes.training.cuts import nodes_of
from bot.fixes.training.detach import detach_carried, detach_input, without_detour
from bot.fixes.training.joining import has_update_between, one_backward, retain_graph
from bot.fixes.training.recompute import run_again
from bot.fixes.training.resets import Carried, is_from_self
from bot.fixes.training.schedule import Schedule, parameters_of
from bot.model.kinds import Kind, Strategy

ADVICE: Final = {
    Kind.KEPT_STATE: (
        "Reset or empty what is kept after every `backward()` if the iterations are independent, or if it starts from "
        "a parameter. Detach it only if its value should carry over and nothing has to learn through it."
    ),
    Kind.SHARED_GRAPH: (
        "The right edit depends on what each loss is meant to train. If that is the same for both, backpropagate each "
        "loss once; if not, keep them apart with `inputs=`, or give the second a forward pass of its own. "
        "A gradient that goes into a loss needs `create_graph=True`."
    ),
    Kind.HOISTED_GRAPH: (
        "Compute the tensor in each iteration if the parameters behind it should learn, "
        "and under `torch.no_grad()` if they should not."
    ),
}
_FRESH: Final = (
    "The loss now reads `{new}`, which was computed for it and left unused, instead of `{old}` from the earlier pass. "
    "Its value and its gradient are those of the new pass."
)
_FIRST_DETACHED: Final = (
    "The first loss no longer sends a gradient into the network that only the later loss trains. "
    "The gradient of its own parameters is unchanged."
)
_RECONNECTED: Final = (
    "The new pass takes `{}` without `detach()`. The old result gave no gradient to the parameters that this loss "
    "trains, and the new one does."
)
_DERIVED: Final = (
    "What the constructor computed once is now computed in each call, from the current weights. "
    "Its value follows the training, and the parameters behind it learn through it in every step."
)
_DRAWS: Final = re.compile("rand|normal$|uniform|bernoulli|dropout|r?sample")
_BANKED: Final = (
    "What is stored counts as a constant in later iterations. Its values are unchanged. "
    "If they should not see earlier entries at all, empty the list after each `backward()` instead."
)
_OR_RESET: Final = "If the iterations are independent of each other, reset what is carried over instead."
_Planner = Callable[[Revision, SecondBackward], Plan]


def _results(forward: Forward) -> set[Node]:
    return {tensor.node for tensor in tensors_of(forward.result) if tensor.node} if forward.result else set()


def _unused_results(revision: Revision, fault: SecondBackward, stale: Load) -> Iterator[tuple[Forward, str]]:
    """Of the network that made the old tensor, if it is sure to have run again before the read."""
    trace, editor = revision.trace, revision.editor(stale)
    makers = {one.module for one in trace.forwards if fault.link in _results(one)}
    used = {node for one in trace.backwards if one.order > fault.first.order for node in fault.needed_by(one)}
    since = (load for load in trace.loads if fault.first.order < load.order < fault.backward.order)
    used.update(node for load in since if isinstance(load.statement, ast.Expr) for node in nodes_of(load))  # logged
    calls: dict[ast.stmt, list[Forward]] = {}
    for one in trace.forwards:
        is_between = fault.first.order < one.order and one.end <= stale.order and one.site.call is stale.call
        if is_between and one.module in makers and getattr(one.site.statement, "value", None) is one.site.node:
            calls.setdefault(one.site.statement, []).append(one)
    for statement, forwards in calls.items():
        results = {node for one in forwards for node in _results(one)}
        if results and used.isdisjoint(results) and editor.within(editor.block_of(statement), stale.node):
            yield from ((forwards[0], name) for target in targets_of(statement) if (name := dotted(target)))


def _use_fresh(revision: Revision, fault: SecondBackward) -> Plan:
    schedule, trace, stale = Schedule(revision, fault), revision.trace, fault.carrier
    if stale is None or (old := dotted(stale.node)) is None:
        raise Unfit
    fresh = list(_unused_results(revision, fault, stale))
    if len(fresh) != 1:
        raise Unfit
    (forward, new), editor = fresh[0], revision.editor(stale)
    users = {site.statement for node in schedule.tainted if node.order > forward.end for site in node.site.stack()}
    reads = {
        load.node
        for load in trace.loads
        if load.call is stale.call and forward.end <= load.order < fault.backward.order
        if dotted(load.node) == old and fault.link in nodes_of(load) and load.statement in users
    }
    updated = (one.target for one in users if isinstance(one, ast.AugAssign))
    if not reads or any(contains(target, read) for target in updated for read in reads):
        raise Unfit
    summary = f"Use `{new}`, the result of the new forward pass, in the later loss."
    edits = [editor.replace(read, new) for read in reads]
    return Plan(Strategy.USE_FRESH, edits, summary, (_FRESH.format(new=new, old=old),))


def _applied(schedule: Schedule) -> set[Storage]:
    """The parameters of the steps that follow the failing backward, whether or not it reaches them."""
    start = schedule.backward
    end = next((one.order for one in schedule.trace.backwards if one.order > start.order), float("inf"))
    steps = (one for one in schedule.updates("step", start.order, end) if not one.site.iterates_after(start.site))
    return parameters_of(steps) or schedule.own_parameters()


def _scales(node: Node) -> bool:
    return node.name in ("MulBackward0", "DivBackward0") and all(save.op.endswith(".scalar") for save in node.saves)


def _is_idle_term(schedule: Schedule, fault: SecondBackward) -> bool:
    """The old result is a term of the loss that trains nothing, like the scores of detached fakes for a generator."""
    applied, live = _applied(schedule), set()
    for node in sorted(fault.needed_by(fault.backward), key=lambda node: (node.leaf is None, node.order)):
        if node.leaf in applied or any(parent in live for _, parent in node.parents):
            live.add(node)
    above = [node for node in fault.way[: fault.way.index(fault.link)] if node in live]
    return bool(applied) and fault.link not in live and all(is_linear(node) or _scales(node) for node in above)


def _reconnected(schedule: Schedule) -> Plan:
    """The old pass again, without the `detach()` that kept it from the parameters which this loss is to train."""
    applied, statements = _applied(schedule), {schedule.statement(node.site) for node in schedule.stale}
    cut = {
        schedule.editor.text(load.node)
        for load in schedule.trace.loads
        if load.call is schedule.call and load.statement in statements
        if getattr(schedule.editor.parent(load.node), "attr", None) == "detach"
        if any(node.leaf in applied for node in ancestors([(ALWAYS, node) for node in nodes_of(load)]))
    }
    if len(cut) != 1:
        raise Unfit
    name, plan = cut.pop(), run_again(schedule)
    pattern = re.compile(rf"(?<![\w.])({re.escape(name)})\.detach\(\)")
    edits = [edit._replace(text=pattern.sub(r"\1", edit.text)) for edit in plan.edits]
    if edits == plan.edits:
        raise Unfit
    return plan._replace(edits=edits, caveats=(_RECONNECTED.format(name), *plan.caveats))


def _detach_first(revision: Revision, fault: SecondBackward) -> Plan:
    """As for a discriminator's loss on fakes. Scores that the later loss shares too are computed again."""
    schedule = Schedule(revision, fault)
    shared = schedule.stale & schedule.wanted(fault.first)
    if not schedule.own_parameters(fault.first) or not (spare := schedule.stale - shared):
        raise Unfit
    if schedule.own_parameters() and spare.isdisjoint(schedule.wanted()):
        raise Unfit
    edits = without_detour(schedule.narrowed(fault.first, spare))
    summary = "Detach the shared tensor in the first loss, which does not train what made it."
    if not shared:
        return Plan(Strategy.DETACH_INPUT, edits, summary, (_FIRST_DETACHED,))
    again = run_again(schedule.narrowed(fault.backward, shared))
    summary = f"{summary} {again.summary}"
    return Plan(Strategy.RECOMPUTE, edits + again.edits, summary, (_FIRST_DETACHED, *again.caveats))


def _recompute(revision: Revision, fault: SecondBackward) -> Plan:
    schedule = Schedule(revision, fault)
    if not has_update_between(schedule, fault):
        raise Unfit  # it would only count the same gradient again
    return _reconnected(schedule) if _is_idle_term(schedule, fault) else run_again(schedule)


def _detach_later(revision: Revision, fault: SecondBackward) -> Plan:
    if _is_idle_term(Schedule(revision, fault), fault):
        raise Unfit
    return detach_input(revision, fault)


def _rebuild_attribute(revision: Revision, fault: SecondBackward) -> Plan:
    """What a constructor derives from a parameter is derived again in the method that reads it."""
    schedule, read = Schedule(revision, fault), fault.carrier
    if read is None or not (name := dotted(read.node) or "").startswith("self.") or read.call.caller is None:
        raise Unfit
    made, editor = fault.link.site, revision.editor(read)
    method, statement = read.call.definition, made.statement
    if made.path != read.call.path or editor.parent(made.call.definition) is not editor.parent(method):
        raise Unfit
    if bound_names(statement) != {name} or not is_from_self(statement, name, made.call.definition):
        raise Unfit
    is_whole = all(node.leaf or node.site.statement is statement for node in ancestors([(ALWAYS, fault.link)]))
    makes_leaf = any(node.leaf and node.site.statement is statement for node in schedule.graph().nodes)
    calls = (called_name(part) for part in ast.walk(statement))
    if not is_whole or makes_leaf or any(map(_DRAWS.match, calls)) or not isinstance(method, ast.FunctionDef):
        raise Unfit
    if editor.parent(statement) is not made.call.definition or read_names(statement) & bound_names(method):
        raise Unfit
    anchor = next(one for one in method.body if name in read_names(one))
    summary = f"Compute `{name}` where it is used, so that each pass has a graph of its own."
    return Plan(Strategy.RECOMPUTE, [editor.before(anchor, editor.copy(statement))], summary, (_DERIVED,))


def _detach_state(revision: Revision, fault: SecondBackward) -> Plan:
    if Carried(revision, fault).is_known_by_absence:
        raise Unfit
    plan = detach_carried(revision, fault)
    return plan._replace(caveats=(*plan.caveats, _OR_RESET))


def _retain_sequence(revision: Revision, fault: SecondBackward) -> Plan:
    if not Carried(revision, fault).is_one_sequence:
        raise Unfit
    return retain_graph(revision, fault)


def _detach_stored(revision: Revision, fault: SecondBackward) -> Plan:
    edits = Carried(revision, fault).stored_detached()
    return Plan(Strategy.DETACH_CARRIED, edits, "Store the tensor without its graph.", (_BANKED,))


def _reset(how: Callable[[Carried], Plan]) -> _Planner:
    return lambda revision, fault: how(Carried(revision, fault))


_RESETS: Final = (Carried.variable_deleted, Carried.variable_reset, Carried.lists_emptied, Carried.attribute_reset)
_PLANNERS: Final[dict[Kind, tuple[_Planner, ...]]] = {
    Kind.KEPT_STATE: (*map(_reset, _RESETS), _retain_sequence, _detach_stored, _detach_state),
    Kind.HOISTED_GRAPH: (retain_graph, detach_carried, _recompute, _rebuild_attribute),
    Kind.SHARED_GRAPH: (_use_fresh, one_backward, _detach_first, _detach_later, retain_graph, _recompute),
}


def plans(revision: Revision, fault: SecondBackward) -> Iterator[Plan]:
    for planner in _PLANNERS[fault.kind]:
        with suppress(Unfit):
            yield planner(revision, fault)
