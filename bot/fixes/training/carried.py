"""Tells what may become a constant, of all that a loss gets from before its own iteration."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property
from typing import Final

from bot.autograd.events import Backward, Node, Storage, ancestors
from bot.engine.guards import ALWAYS
from bot.engine.sites import Iteration, Loop, Site
from bot.fixes.training.schedule import Schedule

_LINEAR: Final = re.compile(
    "(Add|Sub|Rsub|Neg|Mul|Div|Sum|Mean|Stack|Cat|Clone|ToCopy|View|Squeeze|Unsqueeze|Expand|Select|Slice|Index)"
    "Backward"
)
_COMPARES: Final = re.compile("(Sub|Div|MseLoss|L1Loss|SmoothL1Loss|HuberLoss|KlDiv)Backward")
_REDUCES: Final = re.compile("(Sum|Mean)Backward")


class Role(Enum):
    NEEDED = auto()  # a parameter learns through it
    FOREIGN = auto()  # it leads only to parameters that this loss does not train
    STATE = auto()  # each iteration makes it anew, and trains what made it
    TOTAL = auto()  # such a state that is only added to the loss
    TARGET = auto()  # an old result that a new pass of the same network is compared with


def iteration_of(site: Site, loop: Loop) -> Iteration | None:
    return next((one for one in reversed(site.loops) if one.loop.node is loop.node), None)


def _reduces_a_pair(node: Node) -> bool:
    """Some losses have no node of their own, and show as a mean of two tensors."""
    is_pair = len(node.parents) > 1 and any(guard == ALWAYS for guard, _ in node.parents)
    return is_pair and bool(_REDUCES.match(node.name or ""))


def _is_distance(node: Node) -> bool:
    return bool(_COMPARES.match(node.name or "")) or _reduces_a_pair(node)


def is_linear(node: Node) -> bool:
    """Its gradient does not depend on the tracked values. Some versions of `mean` save what they never use."""
    needs_values = any(save.tensor.node and save.op != "mean" for save in node.saves)
    return bool(_LINEAR.match(node.name or "")) and not needs_values and not _reduces_a_pair(node)


class Inheritance:
    """The part of one backward's graph that is older than its iteration of a loop."""

    def __init__(self, schedule: Schedule, backward: Backward, loop: Loop) -> None:
        self.schedule, self.backward, self.loop = schedule, backward, loop
        self.graph = schedule.graph(backward)
        self._own = schedule.own_parameters(backward) or backward.parameters
        self._wanted = self.graph.downstream(node for node in self.graph.nodes if node.leaf in self._own)
        steps = [step.order for step in schedule.updates("step", 0, backward.order)]
        ends = [one.order for one in schedule.writes] + [one.order for one in schedule.freeing]
        self._last_update = max(steps + [order for order in ends if order < backward.order], default=0)

    def is_old(self, node: Node) -> bool:
        """What the loop has made since the last update is still to be trained, whichever iteration made it."""
        own = iteration_of(self.backward.site, self.loop)
        if own is None or own in node.site.loops:
            return False
        return iteration_of(node.site, self.loop) is None or node.order < self._last_update

    def _uses(self, nodes: Iterable[Node]) -> set[tuple[str | None, Storage | None]]:
        """Each parameter that the nodes read, with the op that reads it."""
        return {(node.name, parent.leaf) for node in nodes for _, parent in node.parents if parent.leaf in self._own}

    @cached_property
    def _fresh(self) -> list[Node]:
        return [node for node in self.graph.nodes if not self.is_old(node) and self._uses([node])]

    @cached_property
    def _live(self) -> set[Node]:
        """The nodes that would still pass a gradient to a parameter if all that is old were constant."""
        return self.graph.downstream(self._fresh)

    @cached_property
    def _terms(self) -> set[Node]:
        """The nodes that are merely added to the loss. As constants they would change no gradient."""
        pending = [node for _, node in self.backward.roots]
        found = set(pending)
        while pending:
            node = pending.pop()
            if node not in self._live or is_linear(node):
                parents = {parent for _, parent in node.parents} - found
                found |= parents
                pending += parents
        return found

    @cached_property
    def compares(self) -> bool:
        """Whether the loss measures a new result against an old one of the same network, as PPO's ratio does."""
        return any(
            parent in self._wanted and parent not in self._live and self.is_repeated(parent)
            for node in self._live
            if _is_distance(node) and not (node in self._terms and is_linear(node))
            for _, parent in node.parents
        )

    def is_repeated(self, node: Node) -> bool:
        """Whether this iteration makes the same use of every parameter behind the node."""
        return node.leaf is None and self._uses(ancestors([(ALWAYS, node)])) <= self._uses(self._fresh)

    def has_been_trained(self, node: Node) -> bool:
        """Whether each use of a parameter behind the node has had a gradient from a loss that trains it."""
        schedule = self.schedule
        earlier = [
            (schedule.graph(one).nodes, schedule.own_parameters(one) or one.parameters)
            for one in schedule.trace.backwards
            if one.order < self.backward.order
        ]
        uses = ((user, weight) for user in ancestors([(ALWAYS, node)]) for _, weight in self._uses([user]))
        return all(any(user in nodes and weight in own for nodes, own in earlier) for user, weight in uses)

    def role_of(self, node: Node, is_cached: bool) -> Role:
        """`is_cached`: one piece of code reads this same result in several iterations."""
        if not self.is_old(node):
            return Role.NEEDED
        if node not in self._wanted:
            return Role.FOREIGN
        if not self.is_repeated(node):
            return Role.NEEDED
        if iteration_of(node.site, self.loop) and not is_cached and self.has_been_trained(node):
            return Role.TOTAL if self.is_only_added(node) else Role.STATE
        return Role.TARGET if self.compares and node not in self._terms else Role.NEEDED

    def is_only_added(self, node: Node) -> bool:
        users = [child for child in self.graph.children.get(node, ()) if not self.is_old(child)]
        return all(child in self._terms and is_linear(child) for child in users)
