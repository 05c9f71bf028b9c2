"""Finds the expressions whose `detach()` parts a loss from a stale graph, and from nothing that it needs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Final

from bot.autograd.events import Backward, Load, Node
from bot.engine.values import Seq
from bot.fixes.edits import Unfit
from bot.fixes.plan import is_part_of, tensors_of
from bot.fixes.syntax import contains, targets_of
from bot.fixes.training.schedule import Schedule

_METADATA: Final = ("shape", "size", "dim", "ndim", "device", "dtype", "numel", "item", "data", "detach")


def nodes_of(load: Load) -> set[Node]:
    nodes = set()
    for tensor in tensors_of(load.value):
        later = (write for write in tensor.storage.writes if tensor.order < write.order <= load.order)
        tracked = [write.node for write in later if write.node and not tensor.detached]
        if node := tracked[-1] if tracked else tensor.node:
            nodes.add(node)
    return nodes


class Cuts:
    def __init__(self, schedule: Schedule, is_spare: Callable[[Backward, Node], bool]) -> None:
        """`is_spare` says whether a backward can do without a node and all behind it."""
        self.schedule, self.is_spare = schedule, is_spare
        results = (
            Load(call.end, call.site.call, call.site.node, call.site.statement, call.site.loops, call.result)
            for call in schedule.trace.forwards
            if call.result and isinstance(call.site.node, ast.Call)
        )
        self._by_node: dict[Node, list[Load]] = {}
        self._by_syntax: dict[ast.expr, list[Load]] = {}
        for load in (*schedule.trace.loads, *results):
            self._by_syntax.setdefault(load.node, []).append(load)
            for node in nodes_of(load):
                self._by_node.setdefault(node, []).append(load)
        # The trace shows a list as it ended, so one whose items are replaced may have held any tensor.
        lists = [load for load in schedule.trace.loads if isinstance(load.value, Seq) and load.value.kind == "list"]
        replaced = {load.value for load in lists if self._is_item_assigned(load)}
        self._unsure = [load for load in lists if load.value in replaced]
        self._harmless: dict[ast.expr, bool] = {load.node: False for load in self._unsure}

    def _is_item_assigned(self, load: Load) -> bool:
        targets = (part for target in targets_of(load.statement) for part in getattr(target, "elts", [target]))
        return any(isinstance(target, ast.Subscript) and target.value is load.node for target in targets)

    def executions(self, load: Load) -> list[Load]:
        return self._by_syntax[load.node]

    def reads_of(self, node: Node) -> list[Load]:
        return [load for load in self._by_node.get(node, ()) if load.order >= node.order and load not in self._unsure]

    def carriers(self, consumer: Node, source: Node) -> list[list[Load]]:
        """The reads that bring one node's tensor to another, for each call on the way, outermost first."""
        loads = [load for load in (*self._by_node.get(source, ()), *self._unsure) if load.order <= consumer.order]
        levels = (
            [
                load
                for load in loads
                if load.call is site.call and is_part_of(site, load) and contains(site.node, load.node)
                if load.node is not site.node and not self._reads_metadata(load)
            ]
            for site in consumer.site.stack()
        )
        return [level for level in levels if level]

    def _reads_metadata(self, load: Load) -> bool:
        parent = self.schedule.revision.editor(load).parent(load.node)
        return isinstance(parent, ast.Attribute) and parent.attr in _METADATA

    def is_harmless(self, load: Load) -> bool:
        """Whether no execution of the expression carries a gradient that is needed."""
        if load.node not in self._harmless:
            self._harmless[load.node] = not any(
                not self.is_spare(backward, node)
                for execution in self.executions(load)
                for node in nodes_of(execution)
                for backward in self.schedule.trace.backwards
                if backward.order > execution.order
                and any(
                    child.order >= execution.order and is_part_of(child.site, execution)
                    for child in self.schedule.graph(backward).children.get(node, ())
                )
            )
        return self._harmless[load.node]

    def search(self, accept: Callable[[list[Load]], bool]) -> Iterator[list[Load]]:
        """Walks back from the loss, and yields the first reads on each way that are accepted as the cut."""
        schedule = self.schedule
        pending = [node for _, node in schedule.backward.roots if node in schedule.tainted]
        seen = set(pending)
        while pending:
            node = pending.pop()
            if node in schedule.stale:
                raise Unfit
            for source in dict.fromkeys(parent for _, parent in node.parents if parent in schedule.tainted):
                levels = self.carriers(node, source) if self.is_spare(schedule.backward, source) else []
                if cut := next((level for level in levels if accept(level)), None):
                    yield cut
                elif source not in seen:
                    seen.add(source)
                    pending.append(source)
