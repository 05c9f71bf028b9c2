"""What is kept of a run."""

from __future__ import annotations

import ast
from collections.abc import Collection
from functools import lru_cache

from bot.autograd.events import Target, Trace
from bot.engine.sites import covers
from bot.faults.checkers import AnyFault, faults_in
from bot.model.kinds import Error
from bot.search.entries import Entry


class Run:
    """Of a trace without faults only the notes are kept, so that its graph can be freed."""

    def __init__(self, entry: Entry, trace: Trace, errors: Collection[Error]) -> None:
        self.entry, self.faults = entry, faults_in(trace, errors)
        self.steps, self.exhausted, self.pruned = trace.steps, trace.exhausted, trace.pruned
        self.files, self.config_count, self.gaps = trace.files, trace.config_count, tuple(trace.record.gaps)
        self.statements, self.functions, self.targets = trace.record.statements, trace.record.functions, trace.targets
        self.calls, self.unseen_calls = trace.record.calls, trace.unseen_calls
        self.has_forwards = bool(trace.forwards)
        # The stack of each real `backward()` that reached a parameter.
        self.backwards = [
            [(site.path, site.statement.lineno, site.node.end_lineno or 0) for site in one.site.stack()]
            for one in trace.backwards
            if one.parameters and not one.assumed
        ]
        self.losses = len({one.site.key for one in trace.backwards})

    @property
    def is_whole_program(self) -> bool:
        """A script that trains, of which nothing was left out: it has no caller that could do otherwise."""
        is_partial = self.exhausted or self.pruned or self.gaps or self.unseen_calls
        return self.entry.kind == "script" and bool(self.backwards) and not is_partial

    def faults_at(self, path: str, line: int) -> list[AnyFault]:
        """The cheapest first."""
        found = (one for one in self.faults if one.is_at(path, line))
        return sorted(found, key=lambda fault: fault.cost)

    def targets_at(self, statement: ast.stmt, line: int) -> set[Target]:
        parts = (part for part in own_nodes(statement) if part in self.targets and covers(part, line))
        return {kind for part in parts for kind in self.targets[part]}


@lru_cache(maxsize=256)
def own_nodes(statement: ast.stmt) -> list[ast.AST]:
    """Without the statements in its body."""
    found: list[ast.AST] = [statement]
    for node in found:
        found += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt))
    return found
