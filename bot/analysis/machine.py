"""The interpreter's state, and how it forks and joins on conditions that it cannot decide."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final

from bot.analysis import costs
from bot.analysis.context import Context
from bot.analysis.events import Call, Iteration, Site, Trace
from bot.analysis.guards import ALWAYS, NEVER, Guard, Guards, OutOfBudget
from bot.analysis.values import (
    FALSE,
    TRUE,
    Choice,
    Class,
    Const,
    Dict,
    Function,
    Instance,
    Members,
    PyModule,
    Scope,
    Seq,
    Unknown,
    Value,
    number,
)

if TYPE_CHECKING:
    from bot.analysis.repository import Codebase

MAX_OPTIONS: Final = 8
_MAX_IDLE_STEPS: Final = 600
NOWHERE: Final = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)


class Finished(Exception):
    """The entry point has shown all that it can."""


class MissingAttribute(Exception):
    """The program's own `AttributeError`, raised only where a `try` in the same function waits for it."""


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
    loops_at_entry: int = 0
    returns: list[tuple[Guard, Value]] = field(default_factory=list)
    yields: Seq | None = None
    on_yield: Callable[[Value], None] | None = None
    raised: bool = False
    probing: Guard = NEVER  # the path on which a `try` that catches `AttributeError` was entered
    broke: Guard = NEVER
    continued: Guard = NEVER


class Machine:
    def __init__(self, codebase: Codebase, context: Context) -> None:
        self.codebase = codebase
        self.context = context
        self.guards = Guards()
        self.trace = Trace(self.guards, frozenset(context.versions))
        self.path: Guard = ALWAYS
        self.loops: tuple[Iteration, ...] = ()
        self.grad_enabled = True
        self.order = 0
        self.steps = 0
        self.budget = 0
        self.tolerance = costs.GUESS  # conditions dearer than this follow their default
        self.script = ""
        self.importing = False
        self.is_settled: Callable[[Trace], bool] = lambda trace: False  # asked after each training loop
        self.idle_since: int | None = None  # the effort at which a call began that has done nothing of interest yet
        self.is_loading_data = False  # by its name, that call builds a data set
        self.has_live_graph = False  # something was saved since the last backward
        self.config_rank = 0  # which of the plausible config files stands in for an unnamed one
        self.config_count = 0
        self.command: tuple[str, ...] = ()  # the script's command line
        self.modules: dict[str, PyModule] = {}
        self.externals: dict[str, Value] = {}
        self.summary_imports: dict[str, frozenset[Hashable]] = {}
        self.conditions: dict[Hashable, Guard] = {}
        self.defaults: dict[ast.expr, Value] = {}
        self.stand_ins: dict[Hashable, Value] = {}
        self.idle_decorators: set[ast.AST] = (
            set()
        )  # functions, such as docstring decorators, that idled during an import
        self.entered: set[ast.AST] = set()
        self._leads_to_training: dict[ast.AST, bool] = {}
        self.frame = _outermost()

    def begin(self, script: str, budget: int, tolerance: float) -> Trace:
        """Start a new trace, keeping the modules that are already imported."""
        self.trace = Trace(self.guards, frozenset(self.context.versions))
        self.frame, self.path, self.loops, self.grad_enabled = _outermost(), ALWAYS, (), True
        self.script, self.budget, self.tolerance = script, budget, tolerance
        self.steps = self.guards.work = 0
        self.idle_since = None
        self.guards.most_work = budget * 4
        return self.trace

    def stand_at(self, function: Function) -> None:
        """Attribute what an entry point's unseen caller does to the function's first line."""
        self.frame.call = Call(function.module.path, "", function.node, None)
        self.frame.node = function.node

    def site(self) -> Site:
        frame = self.frame
        return frame.fixed_site or Site(frame.call, frame.node, frame.statement, self.loops)

    def new_dict(self, items: Members | None = None) -> Dict:
        return Dict({} if items is None else items, birth=self.path, is_global=self.importing)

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

    def shown_lines(self, path: str) -> list[int]:
        return [line for file, line in self.context.frames if file == path]

    def leads_to_training(self, path: str, node: ast.stmt | ast.expr) -> bool:
        """Whether this code holds a line of the traceback, or one that starts or does the training."""
        if node not in self._leads_to_training:
            lines = (*self.shown_lines(path), *self.codebase.training_lines(path))
            self._leads_to_training[node] = any(node.lineno <= line <= (node.end_lineno or 0) for line in lines)
        return self._leads_to_training[node]

    def is_idling(self) -> bool:
        """Data loading, logging and metrics are wound up once they have run for long without touching a model."""
        limit = _MAX_IDLE_STEPS // 4 if self.importing or self.is_loading_data else _MAX_IDLE_STEPS
        return self.idle_since is not None and self.effort - self.idle_since > limit

    def library_object(self) -> Instance | None:
        """The innermost summarised object, such as an `nn.ReLU`, whose method is running."""
        frame = self.frame
        return frame.receiver if frame.fixed_site and isinstance(frame.receiver, Instance) else None

    def undecided(self, key: Hashable) -> Guard:
        """A condition on data. The same key gives the same condition."""
        guard = self.conditions.get(key)
        if guard is None:
            guard = self.conditions[key] = self.guards.fresh(costs.DATA, costs.DATA)
        return guard

    def presumed(self, key: Hashable, holds: bool, cost: float) -> Guard:
        """A condition that `holds` by default, and can be otherwise at a cost."""
        guard = self.conditions.get(key)
        if guard is None:
            if cost > self.tolerance:
                self.trace.pruned = True
                return ALWAYS if holds else NEVER
            reason = costs.OTHER_CONFIG if cost == costs.SHIPPED else costs.OTHER_OPTION if cost > costs.DATA else ""
            outcomes = (0.0, cost) if holds else (cost, 0.0)
            guard = self.conditions[key] = self.guards.fresh(*outcomes, reason)
        return guard

    def assume(self, cost: float, reason: str) -> Guard:
        return self.guards.fresh(cost, 0.0, reason)

    def options(self, value: Value) -> list[tuple[Guard, Value]]:
        """What the value can be on the current path."""
        if not isinstance(value, Choice):
            return [(ALWAYS, value)]
        both, path = self.guards.both, self.path
        return [option for option in value.options if both(option[0], path)]

    def narrow(self, value: Choice) -> Value | None:
        options = self.options(value)
        if len(options) > 1:
            return value if len(options) == len(value.options) else Choice(options)
        return options[0][1] if options else None

    def likeliest(self, value: Value) -> Value:
        if not isinstance(value, Choice):
            return value
        guards = self.guards
        ranked = min(value.options, key=lambda option: guards.cost(guards.both(option[0], self.path)))
        return ranked[1]

    def presence(self, value: Value) -> Guard:
        """The guard under which a stored value exists."""
        if not isinstance(value, Choice):
            return ALWAYS
        total = NEVER
        for guard, _ in value.options:
            total = self.guards.either(total, guard)
        return ALWAYS if self.guards.is_intricate(total) else total

    def merge(self, options: Iterable[tuple[Guard, Value]]) -> list[tuple[Guard, Value]]:
        guards = self.guards
        merged: dict[Hashable, tuple[Guard, Value]] = {}
        for outer, value in options:
            for inner, item in value.options if isinstance(value, Choice) else ((ALWAYS, value),):
                if guard := guards.both(outer, inner):
                    key = _identity(item)
                    earlier = merged.get(key)
                    merged[key] = (guards.either(earlier[0], guard), earlier[1]) if earlier else (guard, item)
        kept = list(merged.values())
        if len(kept) > 1 and _are_indistinct([value for _, value in kept]):
            return [(ALWAYS, next((value for _, value in kept if isinstance(value, Unknown)), number()))]
        if len(kept) > 1:
            kept = self._informative(kept)
        if len(kept) > MAX_OPTIONS:
            kept = sorted(kept, key=lambda option: guards.cost(option[0]))[:MAX_OPTIONS]
        if any(guards.is_intricate(guard) for guard, _ in kept):
            coarse = guards.coarsened([guard for guard, _ in kept])
            return [(guard, value) for guard, (_, value) in zip(coarse, kept, strict=True)]
        return kept

    def _informative(self, options: list[tuple[Guard, Value]]) -> list[tuple[Guard, Value]]:
        """A model or config that we know stands in for a checkpoint that we do not, and for its own second build."""
        known = [option for option in options if isinstance(option[1], Instance | Dict)]
        if not known:
            return options
        cost = self.guards.cost
        guard, best = min(known, key=lambda option: cost(option[0]))
        in_model = _is_own_model(self.frame.receiver)
        kept = []
        for other_guard, other in options:
            is_blank = isinstance(other, Unknown) and not (other.node or other.tensor or other.weight)
            if other is best:
                continue
            if (is_blank or (not in_model and _are_rebuilds(best, other))) and cost(guard) < cost(other_guard) + 0.1:
                guard = self.guards.either(guard, other_guard)
            else:
                kept.append((other_guard, other))
        return [(guard, best), *kept]

    def continue_on(self, path: Guard, enclosing: Guard) -> None:
        """Go on where several paths meet."""
        self.path = enclosing if self.guards.is_intricate(path) else path

    def join(self, options: Sequence[tuple[Guard, Value]]) -> Value:
        if len(options) == 1 and type(options[0][1]) is not Choice:
            return options[0][1]
        merged = self.merge(options)
        if len(merged) > 1:
            return Choice(merged)
        return merged[0][1] if merged else Unknown()

    def updated(self, old: Value | None, new: Value, birth: Guard) -> Value:
        """What a slot holds after a store that happens only on the current path."""
        if self.path == birth:
            return new
        options = [(self.path, new)]
        if old is not None:
            options.append((self.guards.without(birth, self.path), old))
        merged = self.merge(options)
        if len(merged) == 1 and merged[0][0] in (birth, ALWAYS):
            return merged[0][1]
        return Choice(merged) if merged else new

    def store(self, members: Members, key: Hashable, value: Value, birth: Guard) -> None:
        is_setting = self.idle_since is not None and type(value) is Const and value.doubt == costs.OVERRIDE
        if is_setting and not self.is_loading_data:
            self.idle_since = self.effort  # a config is being copied or merged
        members[key] = value if self.path == birth else self.updated(members.get(key), value, birth)

    def under(self, guard: Guard, action: Callable[[], Value]) -> Value | None:
        """Run `action` on the part of the current path where `guard` holds."""
        outer = self.path
        self.path = self.guards.narrowed(outer, guard)
        try:
            return action() if self.path else None
        finally:
            self.path = outer

    def spread(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Apply `action` to each thing that the value can be, and join the results."""
        if not isinstance(value, Choice):
            return action(value)
        options = self.options(value)
        if len(options) == 1:
            return action(options[0][1])
        outer, results = self.path, []
        try:
            for guard, option in options:
                self.path = self.guards.narrowed(outer, guard)
                results.append((guard, action(option)))
        finally:
            self.path = outer
        return self.join(results)

    def branch(self, guard: Guard, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        if guard <= ALWAYS and self.path:
            return if_true() if guard else if_false()
        return self.spread(self.boolean(guard), lambda outcome: if_true() if outcome is TRUE else if_false())

    def boolean(self, guard: Guard) -> Value:
        taken = self.guards.both(guard, self.path)
        if taken == self.path:
            return TRUE
        return Choice([(guard, TRUE), (self.guards.negate(guard), FALSE)]) if taken else FALSE

    def where(self, value: Value, test: Callable[[Value], Guard]) -> Guard:
        """The guard under which `test` holds, over all that the value can be."""
        if not isinstance(value, Choice):
            return test(value)
        total = NEVER
        for guard, option in self.options(value):
            total = self.simple(self.guards.either(total, self.guards.both(guard, test(option))))
        return total

    def simple(self, condition: Guard) -> Guard:
        """The condition, or a fresh one in its place if it has become intricate."""
        if not self.guards.is_intricate(condition):
            return condition
        taken, skipped = self.guards.both(self.path, condition), self.guards.without(self.path, condition)
        return self.guards.coarsened([taken, skipped])[0] if taken and skipped else ALWAYS if taken else NEVER

    def select(self, key: Value, labels: Sequence[Hashable]) -> list[tuple[Guard, Hashable]]:
        """The labels that an undecided key may pick, each under a guard of its own."""
        priced = sorted(((self._price(key, label), rank) for rank, label in enumerate(labels)))
        affordable = [pair for pair in priced[:MAX_OPTIONS] if pair[0] <= self.tolerance]
        self.trace.pruned |= len(affordable) < len(priced)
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
        stated = self.context.settings.get(name) if isinstance(name, str) else None
        if not isinstance(default, Const) or stated is None or stated == default.value:
            return default
        kinds = {type(stated), type(default.value)}
        is_alike = len(kinds) == 1 or kinds == {int, float} or (default.value is None and type(stated) is not bool)
        return Const(stated, costs.SHIPPED, (default.value,)) if is_alike else default

    def is_mentioned(self, name: str) -> bool:
        return len(name) > 2 and name.lower() in self.context.words


def _outermost() -> CallFrame:
    top = PyModule("", Scope({}, None, ALWAYS))
    return CallFrame(top.scope, top, Call("", "", NOWHERE, None), ALWAYS)


def _is_own_model(value: Value | None) -> bool:
    return isinstance(value, Instance) and "Module" in value.cls.lineage and not value.cls.module.is_summary


def _are_rebuilds(a: Value, b: Value) -> bool:
    if not isinstance(a, Instance) or not isinstance(b, Instance):
        return False
    return a.cls is b.cls and a.site.call is b.site.call and _is_own_model(a)


def _are_indistinct(values: list[Value]) -> bool:
    """Unknown numbers and running counts are not worth telling apart."""
    for value in values:
        if isinstance(value, Unknown):
            if not value.plain or value.pattern or value.shape_of or value.members:
                return False
        elif not isinstance(value, Const) or type(value.value) not in (int, float):
            return False
    return len(values) > 3 or all(isinstance(value, Unknown) for value in values)


def _identity(value: Value) -> Hashable:
    if isinstance(value, Const) and not value.doubt and value.site is None:
        return type(value.value).__name__, value.value
    return value
