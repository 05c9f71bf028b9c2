"""The checker for a backward that reaches saved tensors which an earlier one has freed."""

from __future__ import annotations

import ast
import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from bot import limits
from bot.autograd import guesses
from bot.autograd.events import Backward, Load, Node, Tensor, Trace, ancestors
from bot.engine import costs
from bot.engine.guards import NEVER, Guard
from bot.engine.sites import Loop, Site
from bot.engine.values import Choice, Maybe, Seq, Unknown, Value
from bot.faults.fault import Misuse, terms
from bot.model.kinds import Error, Kind, Wording

_Reach = dict[Node, tuple[Guard, Node | None]]  # when a backward gets to each node, and through which child at best


@dataclass(frozen=True, eq=False, repr=False)
class SecondBackward(Misuse):
    error = Error.SECOND_BACKWARD

    backward: Backward  # the one that fails
    first: Backward  # the one that freed the graph
    freed: tuple[Node, ...]  # those that both need, the first to fail first
    way: tuple[Node, ...]  # from the later loss down to that one
    link: Node  # of the tensor that ties the later loss to the old graph
    made_at: Site  # where that tensor is computed, or put away for later
    carrier: Load | None  # the variable through which the later loss reads it; None if that is the loss itself
    used_at: Site  # that read, or else the op that takes the tensor
    first_used_at: Site  # where the first loss took it
    loop: Loop | None  # in a later iteration of which `backward` runs
    steps_between: bool  # an optimizer steps between the two calls

    @property
    def _places(self) -> tuple[Site, ...]:
        """The line to blame, then the candidates for its origin."""
        if self.kind is Kind.KEPT_STATE:
            return self.used_at, self.made_at
        if self.kind is Kind.HOISTED_GRAPH:
            return self.made_at, self.used_at
        if self.steps_between:
            return self.used_at, self.first_used_at, self.first.site
        return self.backward.site, self.first.site, *self.first.site.stack()[::-1]

    @property
    def site(self) -> Site:
        return self._places[0]

    @property
    def origin(self) -> Site | None:
        return next((site for site in self._places[1:] if site.key != self.site.key and site.call.function), None)

    @property
    def saved_at(self) -> tuple[Site, ...]:
        return tuple(node.site for node in self.freed)

    def needed_by(self, backward: Backward) -> set[Node]:
        """The nodes that a backward gets to in a run that has this fault."""
        reach = _reach(self.trace, backward)
        return {node for node, (guard, _) in reach.items() if self.trace.guards.both(guard, self.guard)}

    @property
    def is_certain(self) -> bool:
        """Both calls imply it, so that no `if` on data or on a counter can have cut the graph."""
        guards = self.trace.guards
        both = guards.both(self.first.guard, self.backward.guard)
        is_one_condition = self.loop is not None or guards.implies(self.backward.guard, self.first.guard)
        is_seen = all(node.name != "?" for node in self.way)
        return guards.cost(guards.without(both, self.guard)) > costs.LIKELY and is_one_condition and is_seen


def _reach(trace: Trace, backward: Backward) -> _Reach:
    guards, cost = trace.guards, trace.guards.cost
    reach: _Reach = {}

    def add(node: Node, guard: Guard, child: Node | None) -> None:
        known, via = reach.get(node, (NEVER, None))
        if guard and guard != known:
            wider, is_cheaper = guards.either(known, guard), cost(guard) < cost(known)
            kept = (guard if is_cheaper else known) if guards.is_intricate(wider) else wider
            reach[node] = kept, child if is_cheaper else via

    for guard, node in backward.roots:
        add(node, guards.both(guard, backward.guard), None)
    for node in sorted(ancestors(backward.roots), key=lambda node: -node.order):
        for guard, parent in node.parents if node in reach else ():
            add(parent, guards.both(guard, reach[node][0]), node)
    return reach


def _way_to(reach: _Reach, node: Node) -> list[Node]:
    """From the loss down."""
    way = [node]
    while (child := reach[way[-1]][1]) is not None:
        way.append(child)
    return way[::-1]


def _holds(value: Value, link: Node, depth: int = 3) -> bool:
    if isinstance(value, Tensor):
        last = value.storage.last_tracked
        return value.node is link or (last is not None and last.node is link)
    if isinstance(value, Unknown):
        return value.source is link or (value.foreign is not None and _holds(value.foreign, link))
    parts = [one for _, one in value.options] if isinstance(value, Choice) else []
    parts += value.items if isinstance(value, Seq) else [value.value] if isinstance(value, Maybe) else []
    return depth > 0 and any(_holds(part, link, depth - 1) for part in parts)


def _loads(trace: Trace, link: Node, until: int) -> list[Load]:
    start, end = (bisect.bisect_left(trace.loads, order, key=lambda load: load.order) for order in (link.order, until))
    return [load for load in trace.loads[start:end] if _holds(load.value, link)]


def _site_of(load: Load) -> Site:
    return Site(load.call, load.node, load.statement, load.loops)


def _read_for(user: Node, loads: list[Load]) -> Load | None:
    """The outermost statement on the way to an op that names the tensor: the call of a model, not its first layer."""
    for site in user.site.stack():
        for load in reversed(loads):
            if (
                load.call is site.call
                and load.statement is site.statement
                and load.loops == site.loops[: len(load.loops)]
            ):
                return load
    return None


def _puts_away(load: Load) -> bool:
    statement = load.statement
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return load.node in statement.value.args and getattr(statement.value.func, "attr", "") == "append"
    return isinstance(statement, ast.Assign) and statement.value is load.node


def _beside(made: Site, used: Site) -> Site:
    """The statement that makes a tensor, in the innermost function that also leads to its use."""
    theirs = {site.call.definition for site in used.stack()}
    return next((site for site in made.stack()[::-1] if site.call.definition in theirs), made)


def _fault(
    trace: Trace, first: Backward, later: Backward, reaches: tuple[_Reach, _Reach], freed: list[Node], guard: Guard
) -> SecondBackward:
    way = _way_to(reaches[1], freed[0])
    loop = later.site.iterates_after(first.site)
    is_repeated = loop is not None or [one.node for one in first.site.stack()] == [
        one.node for one in later.site.stack()
    ]
    at = next(n for n, node in enumerate(way) if (node.order < first.order if is_repeated else node in reaches[0]))
    link, user = way[at], way[at - 1] if at else None
    loads = _loads(trace, link, user.order if user else later.order)
    carrier = _read_for(user, loads) if user else None
    used = _site_of(carrier) if carrier else user.site if user else later.site
    kept = [load for load in loads if _puts_away(load) and load.statement is not used.statement]
    kind = Kind.KEPT_STATE if is_repeated and user else Kind.SHARED_GRAPH
    if loop is not None and all(one.loop is not loop for one in link.site.loops):
        kind, kept = Kind.HOISTED_GRAPH, []
    first_user = reaches[0][link][1] if link in reaches[0] else None
    first_read = _read_for(first_user, _loads(trace, link, first_user.order)) if first_user else None
    assumed = [guesses.UNSEEN_FREES] * all(node.name == "?" for node in freed)
    assumed += [guesses.UNSEEN_KEEPS] * (link.name == "?" and kind is not Kind.SHARED_GRAPH)
    return SecondBackward(
        kind,
        **terms(trace, guard, *assumed, reaching=later.reaching),
        wordings=frozenset({Wording.FREED_GRAPH}),
        raised_at=later.site,
        order=later.order,
        backward=later,
        write=None,
        first=first,
        freed=tuple(freed),
        way=tuple(way),
        link=link,
        made_at=_site_of(kept[-1]) if kept else _beside(link.site, used),
        carrier=carrier,
        used_at=used,
        first_used_at=_site_of(first_read) if first_read else first_user.site if first_user else first.site,
        loop=loop,
        steps_between=any(one.action == "step" and first.order < one.order < later.order for one in trace.updates),
    )


def find(trace: Trace) -> Iterator[SecondBackward]:
    guards, reach = trace.guards, cache(partial(_reach, trace))
    tried: dict[ast.AST, int] = {}
    for later in trace.backwards:
        if not later.revisits or later.assumed or tried.get(later.site.node, 0) >= limits.FREERS:
            continue
        tried[later.site.node] = tried.get(later.site.node, 0) + 1
        ways: dict[tuple[Backward, Guard], list[Node]] = {}
        for node in sorted(later.revisits, key=lambda node: -node.order):
            for first in node.freed_by:
                if first.order < later.order and node in reach(later) and node in reach(first):
                    guard = guards.both(reach(first)[node][0], reach(later)[node][0])
                    ways.setdefault((first, guard), []).append(node)
        possible = sorted((way for way in ways if way[1]), key=lambda way: round(guards.cost(way[1]), 1))
        for first, guard in possible[: limits.REPEATS_PER_SAVE]:
            yield _fault(trace, first, later, (reach(first), reach(later)), ways[first, guard], guard)
