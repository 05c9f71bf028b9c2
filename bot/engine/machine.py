"""The state of one run, and the five entry points through which the engine's parts call one another."""

from __future__ import annotations

import ast
import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

from bot import limits
from bot.engine import costs
from bot.engine.codebase import Codebase
from bot.engine.guards import ALWAYS, NEVER, Guard, OutOfBudget
from bot.engine.hooks import Hooks
from bot.engine.sites import Call, Iteration, Site
from bot.engine.values import (
    Args,
    Class,
    Const,
    Dict,
    Function,
    Instance,
    Keywords,
    Lazy,
    Members,
    PyModule,
    Scope,
    Unknown,
    Value,
)
from bot.model.gaps import Gap, GapKind

NOWHERE: Final = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)


class Finished(Exception):
    """The run has shown all that it can."""


class Thrown(Exception):
    """One of the program's own exceptions, raised only where a `try` in the same function waits for it."""


@dataclass(frozen=True)
class Hints:
    """What is known of the run that is imitated."""

    words: frozenset[str] = frozenset()  # in lower case; a name that is among them is likelier to be chosen
    settings: Mapping[str, object] = field(default_factory=dict)  # values that options are known to have
    passed_lines: tuple[tuple[str, int], ...] = ()  # lines that the run is known to have been at, outermost first
    goal_lines: Callable[[str], Sequence[int]] = lambda path: ()  # a file's lines that are worth a detour
    watched: tuple[str, int, int] = ("", 0, 0)  # a file and the lines in it that the run is made for
    insisted: tuple[str, int] = ("", 0)  # a line that is run even if constants lead round it
    also_run: tuple[tuple[str, int], ...] = ()  # more such lines, which count as a matter of options

    @cached_property
    def insistent_files(self) -> frozenset[str]:
        return frozenset(path for path, line in (self.insisted, *self.also_run, *self.passed_lines) if line)


@dataclass(slots=True, eq=False, repr=False)
class Imported:
    script: str  # imports are resolved from its folder
    modules: dict[str, PyModule] = field(default_factory=dict)
    externals: dict[str, Value] = field(default_factory=dict)
    in_progress: bool = False
    idle_decorators: set[ast.AST] = field(default_factory=set)  # they idled during an import, and would again


@dataclass(slots=True, eq=False, repr=False)
class Record:
    """What a run covered, and where it gave up."""

    statements: set[ast.AST] = field(default_factory=set)
    functions: set[ast.AST] = field(default_factory=set)
    calls: set[ast.AST] = field(default_factory=set)
    callees: list[tuple[ast.Call, Value]] = field(default_factory=list)
    picks: list[tuple[Value, Value]] = field(default_factory=list)  # an item that an option chose, and its container
    activations: list[tuple[Call, Value | None]] = field(default_factory=list)  # each with its first argument
    gaps: dict[Gap, None] = field(default_factory=dict)
    changes: int = 0  # counts effects beyond local variables


@dataclass(slots=True, eq=False, repr=False)
class CallFrame:
    scope: Scope
    module: PyModule
    call: Call
    entry: Guard
    parent: CallFrame | None = None
    function: Function | None = None
    receiver: Value | None = None
    defining: Class | None = None  # the class whose body is running
    fixed_site: Site | None = None  # a summary's work is attributed to the repository line that called it
    node: ast.expr | ast.stmt = NOWHERE
    statement: ast.stmt = NOWHERE
    statement_path: Guard = ALWAYS
    depth: int = 0
    returns: list[tuple[Guard, Value]] = field(default_factory=list)
    raised: bool = False
    catches: frozenset[str] = frozenset()  # the exceptions that the innermost `try` handles
    thrown: tuple[tuple[Guard, str], ...] = ()  # the paths that are on their way to its handlers
    broke: Guard = NEVER
    continued: Guard = NEVER


class Machine(Hooks, ABC):
    def __init__(self, codebase: Codebase, hints: Hints, script: str, budget: int, tolerance: float) -> None:
        super().__init__(tolerance)
        self.codebase, self.hints = codebase, hints
        self.imported, self.record = Imported(script), Record()
        top = PyModule("", Scope({}, None, ALWAYS))
        self.frame = CallFrame(top.scope, top, Call("", "", NOWHERE, None), ALWAYS)
        self.loops: tuple[Iteration, ...] = ()
        self.recording = True  # the plug-in's switch; calls and `with` blocks restore it
        self.region: Site | None = None  # the plug-in's marked block that is running; restored likewise
        self.order = self.steps = 0
        self.budget, self.guards.most_work = budget, budget * 4
        self.idle_since: int | None = None  # the effort at which a call began that has done nothing of interest yet
        self.stand_ins: dict[Hashable, Value] = {}
        self.generators: list[Any] = []  # suspended coroutines, which have to be closed

    @abstractmethod
    def evaluate(self, node: ast.expr, /) -> Value: ...

    @abstractmethod
    def run_block(self, body: list[ast.stmt], /) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, /) -> None: ...

    @abstractmethod
    def call(self, callee: Value, args: Args, keywords: Keywords, /) -> Value: ...

    @abstractmethod
    def get_attribute(self, holder: Value, name: str, /) -> Value: ...

    def call_method(self, receiver: Value, name: str, args: Args, keywords: Keywords | None = None) -> Value:
        return self.call(self.get_attribute(receiver, name), args, keywords or {})

    def site(self) -> Site:
        frame = self.frame
        return frame.fixed_site or Site(frame.call, frame.node, frame.statement, self.loops)

    def give_up(self, kind: GapKind, detail: str) -> None:
        self.record.gaps[Gap(kind, detail, *self.site().key)] = None

    def throw(self, exception: str) -> None:
        """The running statement is sure to fail so. Without a handler at hand that is more likely our own mistake."""
        if self.path == self.frame.statement_path and not self.frame.catches.isdisjoint((exception, "Exception")):
            raise Thrown(exception)

    def new_dict(self, items: Members | None = None) -> Dict:
        return Dict({} if items is None else items, birth=self.path, is_global=self.imported.in_progress)

    def tick(self) -> int:
        self.order += 1
        return self.order

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps + (self.guards.work >> 2) > self.budget:
            raise OutOfBudget

    @property
    def effort(self) -> int:
        return self.steps + (self.guards.work >> 2)

    def is_idling(self) -> bool:
        """Data loading, logging and metrics are wound up once they have run for long without touching a model."""
        limit = limits.IDLE_STEPS // 4 if self.imported.in_progress else limits.IDLE_STEPS
        return self.idle_since is not None and self.effort - self.idle_since > limit

    def shown_lines(self, path: str) -> list[int]:
        return [line for file, line in self.hints.passed_lines if file == path]

    def is_goal(self, path: str, node: ast.stmt | ast.expr) -> bool:
        """Whether this code holds a line that the run is known to pass, or is meant to reach."""
        first, last = node.lineno, node.end_lineno or 0
        lines = self.hints.goal_lines(path)
        at = bisect.bisect_left(lines, first)
        if at < len(lines) and lines[at] <= last:
            return True
        return any(file == path and first <= line <= last for file, line in self.hints.passed_lines)

    def is_watched(self, path: str, node: ast.stmt | ast.expr) -> bool:
        file, first, last = self.hints.watched
        return file == path and node.lineno <= last and first <= (node.end_lineno or 0)

    def is_own_model(self, value: Value | None) -> bool:
        return isinstance(value, Instance) and self.model_base in value.cls.lineage and not value.cls.module.is_summary

    def are_rebuilds(self, a: Value, b: Value) -> bool:
        if not isinstance(a, Instance) or not isinstance(b, Instance) or self.is_own_model(self.frame.receiver):
            return False
        return a.cls is b.cls and a.site.call is b.site.call and self.is_own_model(a)

    def bind_name(self, name: str, value: Value) -> None:
        scope = self.frame.scope
        if scope.outer_names:
            scope = scope.outer_names.get(name, scope)
        if self.path == scope.birth:
            scope.names[name] = value
        else:
            old = scope.names.get(name)
            scope.names[name] = self.updated(old.force() if isinstance(old, Lazy) else old, value, scope.birth)

    def store(self, members: Members, key: Hashable, value: Value, birth: Guard) -> None:
        self.record.changes += 1
        if self.idle_since is not None and type(value) is Const and value.doubt == costs.OVERRIDE:
            self.idle_since = self.effort  # a config is being copied or merged
        members[key] = value if self.path == birth else self.updated(members.get(key), value, birth)

    def select(self, key: Value, labels: Sequence[Hashable]) -> list[tuple[Guard, Hashable]]:
        """The labels that an undecided key may pick, each under a guard of its own."""
        priced = sorted(((self._price(key, label), rank) for rank, label in enumerate(labels)))
        affordable = [pair for pair in priced[: limits.OPTIONS] if pair[0] <= self.tolerance]
        self.pruned |= len(affordable) < len(priced)
        remaining, selected = ALWAYS, []
        for cost, rank in affordable[1:]:
            condition = (key, "picks", labels[rank])
            if condition not in self.conditions:
                reason = costs.UNRESOLVED if isinstance(key, Unknown) else costs.OTHER_OPTION
                self.conditions[condition] = self.guards.fresh(cost - affordable[0][0] + costs.DATA, 0.0, reason)
            selected.append((self.guards.both(remaining, self.conditions[condition]), labels[rank]))
            remaining = self.guards.without(remaining, self.conditions[condition])
        return [(remaining, labels[affordable[0][1]]), *selected] if affordable else []

    def _price(self, key: Value, label: Hashable) -> float:
        named = isinstance(label, str) and self.is_mentioned(label)
        if isinstance(key, Const):
            if label == key.value:
                return 0.0
            return min(key.doubt, costs.LIKELY if named else costs.SHIPPED if label in key.others else key.doubt)
        return 0.0 if named else costs.LIKELY

    def as_stated(self, name: Hashable, default: Value) -> Value:
        """The value that the reporter says they gave an option, with its default as the alternative."""
        stated = self.hints.settings.get(name) if isinstance(name, str) else None
        if not isinstance(default, Const) or stated is None or stated == default.value:
            return default
        kinds = {type(stated), type(default.value)}
        is_alike = len(kinds) == 1 or kinds == {int, float} or (default.value is None and type(stated) is not bool)
        return Const(stated, costs.SHIPPED, (default.value,)) if is_alike else default

    def is_mentioned(self, name: str) -> bool:
        return len(name) > 2 and name.lower() in self.hints.words
