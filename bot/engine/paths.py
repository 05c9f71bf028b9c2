"""Forks and joins on conditions that cannot be decided."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from bot import limits
from bot.engine import costs
from bot.engine.guards import ALWAYS, NEVER, Guard, Guards
from bot.engine.values import FALSE, TRUE, Choice, Const, Dict, Instance, Unknown, Value, number


class Paths:
    def __init__(self, tolerance: float) -> None:
        self.guards = Guards()
        self.path: Guard = ALWAYS
        self.conditions: dict[Hashable, Guard] = {}
        self.tolerance = tolerance  # conditions dearer than this follow their default
        self.pruned = False  # a branch was left out for that reason

    def are_rebuilds(self, a: Value, b: Value) -> bool:
        """Whether two objects are so alike that one can stand for both."""
        return False

    def undecided(self, key: Hashable) -> Guard:
        """A condition on data. The same key gives the same condition."""
        guard = self.conditions.get(key)
        if guard is None:
            guard = self.conditions[key] = self.guards.fresh(costs.DATA, costs.DATA)
        return guard

    def presumed(self, key: Hashable, holds: bool, cost: float, reason: str = "") -> Guard:
        """A condition that `holds` by default, and can be otherwise at a cost."""
        guard = self.conditions.get(key)
        if guard is None:
            if cost > self.tolerance:
                self.pruned = True
                return ALWAYS if holds else NEVER
            if not reason and cost > costs.DATA:
                reason = costs.OTHER_CONFIG if cost == costs.SHIPPED else costs.OTHER_OPTION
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
        if len(kept) > limits.OPTIONS:
            kept = sorted(kept, key=lambda option: guards.cost(option[0]))[: limits.OPTIONS]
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
        kept = []
        for other_guard, other in options:
            is_blank = isinstance(other, Unknown) and not (other.source or other.foreign)
            if other is best:
                continue
            if (is_blank or self.are_rebuilds(best, other)) and cost(guard) < cost(other_guard) + 0.1:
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


def _are_indistinct(values: list[Value]) -> bool:
    """Unknown numbers and running counts are not worth telling apart."""
    for value in values:
        if isinstance(value, Unknown):
            if not value.plain or value.pattern or value.describes or value.members:
                return False
        elif not isinstance(value, Const) or type(value.value) not in (int, float):
            return False
    return len(values) > 3 or all(isinstance(value, Unknown) for value in values)


def _identity(value: Value) -> Hashable:
    if isinstance(value, Const) and not value.doubt and value.site is None:
        return type(value.value).__name__, value.value
    return value
