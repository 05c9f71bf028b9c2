"""Reads from the trace which loss belongs to which optimizer, and what part of a graph is stale."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property

from bot.autograd.events import Backward, Node, Storage, Update, Write, ancestors
from bot.engine.sites import Call, Loop, Site
from bot.faults.overwritten import OverwrittenSave
from bot.faults.second_backward import SecondBackward
from bot.fixes.editor import Editor
from bot.fixes.edits import Unfit
from bot.fixes.plan import Revision
from bot.fixes.syntax import contains, keyword_of


def parameters_of(updates: Iterable[Update]) -> set[Storage]:
    return {parameter for update in updates for parameter in update.parameters}


def changes_weights(write: Write) -> bool:
    """A step, also one that is written by hand or goes through `.data`."""
    storage = write.tensor.storage
    storage = storage.data_of.storage if storage.data_of else storage
    is_leaf = storage.root is not None and storage.root.node is not None and storage.root.node.leaf is not None
    return write.form == "step" or storage.role == "parameter" or is_leaf


def route(site: Site) -> tuple[ast.AST, ...]:
    """What tells one use of a helper from another, and is the same in every iteration."""
    return tuple(outer.node for outer in site.stack())


def statement_in(call: Call, site: Site) -> ast.stmt | None:
    """The statement of this activation during which the site runs."""
    return next((outer.statement for outer in site.stack() if outer.call is call), None)


def shared_call(first: Site, second: Site) -> Call:
    """The innermost activation that both run in."""
    theirs = {site.call for site in second.stack()}
    shared = [site.call for site in first.stack() if site.call in theirs and site.call.function]
    if not shared:
        raise Unfit
    return shared[-1]


class Graph:
    """The nodes that one backward depends on."""

    def __init__(self, backward: Backward) -> None:
        self.nodes = set(ancestors(backward.roots))
        self.children: dict[Node, list[Node]] = {}
        for node in self.nodes:
            for _, parent in node.parents:
                self.children.setdefault(parent, []).append(node)

    def downstream(self, sources: Iterable[Node]) -> set[Node]:
        """The sources, and all that is computed from them."""
        pending = [node for node in sources if node in self.nodes]
        found = set(pending)
        while pending:
            fresh = [child for child in self.children.get(pending.pop(), ()) if child not in found]
            found.update(fresh)
            pending += fresh
        return found


class Schedule:
    """The backward that fails, among the updates before and after it."""

    def __init__(self, revision: Revision, fault: OverwrittenSave | SecondBackward) -> None:
        if fault.backward is None or fault.backward.assumed:
            raise Unfit
        self.revision, self.fault, self.backward, self.trace = revision, fault, fault.backward, revision.trace
        self._graphs: dict[Backward, Graph] = {}
        self._wanted: dict[Backward, set[Node]] = {}
        self.stale: set[Node] = set()  # the nodes whose saved tensors were then overwritten or freed
        self.writes: list[Write] = []  # the changes of weights since
        self.freeing: list[Backward] = []  # each run of the call that freed them
        self.cutoff: Write | Backward  # after which they have to be made anew
        if isinstance(fault, OverwrittenSave):
            self._read_overwritten(fault)
        else:
            self._read_freed(fault)

    def _read_overwritten(self, fault: OverwrittenSave) -> None:
        writes: dict[Write, None] = {fault.write: None}
        for save, _, _ in self.backward.spoiled:
            for write in save.tensor.storage.writes:
                is_between = save.order < write.order < self.backward.order and self.can_meet(write.guard)
                is_alike = write.tensor.storage.is_state and (write.form == "step") == (fault.write.form == "step")
                if is_between and (is_alike or write is fault.write):
                    self.stale.add(save.node)
                    writes[write] = None
        self.writes = sorted(writes, key=lambda write: write.order)
        self.cutoff = self.writes[-1]

    def _read_freed(self, fault: SecondBackward) -> None:
        first = fault.first
        self.stale = {*fault.freed, *(node for node in self.backward.revisits if first in node.freed_by)}
        self.freeing = [one for one in self.trace.backwards if route(one.site) == route(first.site)]
        between = (one for one in self.trace.writes if first.order < one.order < self.backward.order)
        self.writes = [one for one in between if changes_weights(one) and self.can_meet(one.guard)]
        # In a loop the graph is gone after every backward, whether or not a step follows it.
        self.cutoff = self.writes[-1] if self.writes and fault.loop is None else first

    def narrowed(self, backward: Backward, stale: set[Node]) -> Schedule:
        """The same run, for a backward that is to do without these nodes."""
        other = Schedule(self.revision, self.fault)
        other.backward, other.stale = backward, stale
        return other

    def can_meet(self, guard: int) -> bool:
        return bool(self.trace.guards.both(guard, self.fault.guard))

    def is_same_backward(self, other: Backward) -> bool:
        return route(other.site) == route(self.backward.site)

    def graph(self, backward: Backward | None = None) -> Graph:
        backward = backward or self.backward
        if backward not in self._graphs:
            self._graphs[backward] = Graph(backward)
        return self._graphs[backward]

    @cached_property
    def tainted(self) -> set[Node]:
        return self.graph().downstream(self.stale)

    def updates(self, action: str, after: float, before: float) -> list[Update]:
        return [one for one in self.trace.updates if one.action == action and after < one.order < before]

    def owners(self, backward: Backward | None = None) -> list[Update]:
        """The steps of the same iteration that apply this backward's gradient."""
        backward = backward or self.backward
        reached, found, end = set(backward.parameters), [], float("inf")
        for update in self.trace.updates:
            if update.order < backward.order or not self.trace.guards.both(update.guard, backward.guard):
                continue
            if update.order > end or update.site.iterates_after(backward.site):
                break
            if update.action == "zero_grad":
                reached -= update.parameters
            elif reached & update.parameters:
                found.append(update)
                later = (other.order for other in self.trace.backwards if other.order > update.order)
                end = min(end, next(later, end))
        return found

    def own_parameters(self, backward: Backward | None = None) -> set[Storage]:
        """What the backward trains. If we see no step for it, that is all whose gradient is not cleared unused."""
        backward = backward or self.backward
        if (own := parameters_of(self.owners(backward))) or not self.is_same_backward(backward):
            return own
        start, updated = self.backward.order, {write.tensor.storage for write in self.writes}
        following = next((one for one in self.trace.updates if one.order > start and one.parameters & updated), None)
        if following is None or following.action != "zero_grad":
            return set()
        is_applied = any(start < write.order < following.order for one in updated for write in one.writes)
        return set() if is_applied else backward.parameters - following.parameters

    def wanted(self, backward: Backward | None = None) -> set[Node]:
        """The nodes on the way from a loss to the parameters of its own optimizers."""
        backward = backward or self.backward
        if backward not in self._wanted:
            graph, own = self.graph(backward), self.own_parameters(backward)
            self._wanted[backward] = graph.downstream(node for node in graph.nodes if node.leaf in own)
        return self._wanted[backward]

    @cached_property
    def has_lost_graph(self) -> bool:
        """A differentiable gradient that we see no loss use, as in fast weights, reaches one in a way we missed."""
        for one in self.trace.backwards:
            call = one.site.node
            option = keyword_of(call, "create_graph") if isinstance(call, ast.Call) else None
            is_differentiable = option is not None and getattr(option.value, "value", True) is not False
            if is_differentiable and one.order < self.cutoff.order and not one.parameters:
                nodes = (node for other in self.trace.backwards for node in self.graph(other).nodes)
                if not any(node.site.node is call for node in nodes):
                    return True
        return False

    @property
    def is_detour(self) -> bool:
        """The stale nodes lead only to parameters that this loss is not meant to train."""
        if not self.own_parameters() or not self.stale.isdisjoint(self.wanted()) or self.has_lost_graph:
            return False
        # A gradient that is differentiated again needs every weight that it was taken through.
        on_the_way = {node.site.node for node in self.wanted()}
        return not any(node.first_backward and node.first_backward.site.node in on_the_way for node in self.stale)

    @cached_property
    def early_steps(self) -> list[Update]:
        steps = self.updates("step", 0, self.backward.order)
        return [
            step
            for step in steps
            if any(write.module is step.owner and write.site.node is step.site.node for write in self.writes)
            and step.order > min(node.order for node in self.stale)
        ]

    @cached_property
    def repeating_loop(self) -> Loop | None:
        """The loop in whose next iteration the backward meets the stale graph."""
        return self.backward.site.iterates_after(self.cutoff.site)

    @property
    def is_swapped(self) -> bool:
        """The step applies this very backward's gradient, but stands before it."""
        own = parameters_of(self.early_steps)
        feeding = (one for one in self.trace.backwards if one.order < self.cutoff.order and one.parameters & own)
        is_fed_by_it = all(map(self.is_same_backward, feeding))
        return bool(own) and is_fed_by_it and not self.repeating_loop and not own & parameters_of(self.owners())

    @cached_property
    def call(self) -> Call:
        """Where the way to the update and the way to the backward part."""
        return shared_call(self.cutoff.site, self.backward.site)

    @cached_property
    def editor(self) -> Editor:
        return self.revision.editor(next(site for site in self.backward.site.stack() if site.call is self.call))

    def statement(self, site: Site) -> ast.stmt:
        statement = statement_in(self.call, site)
        if statement is None:
            raise Unfit
        return statement

    def runs_in(self, statement: ast.stmt, site: Site) -> bool:
        own = statement_in(self.call, site)
        return own is not None and contains(statement, own)

    def trains_in(self, statement: ast.stmt) -> bool:
        """Whether a backward or a step runs during it."""
        sites = [one.site for one in self.trace.backwards]
        sites += [one.site for one in self.trace.updates if one.action == "step"]
        return any(self.runs_in(statement, site) for site in sites)
