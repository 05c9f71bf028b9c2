"""Path conditions, as reduced ordered binary decision diagrams.

A guard is an int. Each variable is one undecided condition, with a cost for either outcome, so the cheapest
way to satisfy a guard says how much had to be assumed. This is on the interpreter's hot path and needs only
three operations, which is why it is not a general BDD package.
"""

from __future__ import annotations

import math
from typing import Final

from bot import limits

Guard = int
NEVER: Final = 0
ALWAYS: Final = 1


class OutOfBudget(Exception):
    """The entry point has used up its steps."""


class Guards:
    def __init__(self) -> None:
        self._nodes: list[tuple[int, Guard, Guard]] = [(-1, NEVER, NEVER), (-1, ALWAYS, ALWAYS)]
        self._ids: dict[tuple[int, Guard, Guard], Guard] = {}
        self._variables: list[tuple[float, float, str]] = []
        self._both: dict[tuple[Guard, Guard], Guard] = {}
        self._negated: dict[Guard, Guard] = {NEVER: ALWAYS, ALWAYS: NEVER}
        self._costs: dict[Guard, float] = {NEVER: math.inf, ALWAYS: 0.0}
        self._sizes = [0, 0]  # as a tree, which bounds the cost of any operation on it
        self.work = 0
        self.most_work = math.inf

    def fresh(self, cost_if_true: float, cost_if_false: float, reason: str = "") -> Guard:
        """A new condition. `reason` says what its dearer outcome assumes."""
        self._variables.append((cost_if_false, cost_if_true, reason))
        return self._node(len(self._variables) - 1, NEVER, ALWAYS)

    def _node(self, variable: int, low: Guard, high: Guard) -> Guard:
        if low == high:
            return low
        key = (variable, low, high)
        guard = self._ids.get(key)
        if guard is None:
            guard = self._ids[key] = len(self._nodes)
            self._nodes.append(key)
            self._sizes.append(self._sizes[low] + self._sizes[high] + 1)
        return guard

    def is_intricate(self, guard: Guard) -> bool:
        """Guards can grow exponentially, so whoever keeps one that has become intricate trades it for a coarser one."""
        return self._sizes[guard] > limits.GUARD_SIZE

    def narrowed(self, path: Guard, condition: Guard) -> Guard:
        """The part of a path where a condition holds, or a stand-in for it that costs the same."""
        part = self.both(path, condition)
        if self._sizes[part] <= 2 * limits.GUARD_SIZE or part == path:
            return part
        return self.both(path, self.fresh(self.cost(part) - self.cost(path), 0.0))

    def coarsened(self, alternatives: list[Guard]) -> list[Guard]:
        """Fresh guards that exclude one another and keep only the alternatives' relative costs."""
        ranked = sorted(range(len(alternatives)), key=lambda at: self.cost(alternatives[at]))
        floor, remaining, fresh = self.cost(alternatives[ranked[0]]), ALWAYS, list(alternatives)
        for at in ranked[1:]:
            reason = next(iter(self.assumptions(alternatives[at])), "")
            picked = self.fresh(self.cost(alternatives[at]) - floor, 0.0, reason)
            fresh[at], remaining = self.both(remaining, picked), self.without(remaining, picked)
        fresh[ranked[0]] = remaining
        return fresh

    def both(self, a: Guard, b: Guard) -> Guard:
        if a > b:
            a, b = b, a
        if a <= ALWAYS or a == b:
            return b if a else NEVER
        result = self._both.get((a, b))
        if result is None:
            self.work += 1
            if self.work > self.most_work:
                raise OutOfBudget
            # The newest variable is on top, so adding a condition to a path touches one node.
            a_variable, a_low, a_high = self._nodes[a]
            b_variable, b_low, b_high = self._nodes[b]
            if a_variable > b_variable:
                b_low = b_high = b
            elif b_variable > a_variable:
                a_low = a_high = a
            result = self._node(max(a_variable, b_variable), self.both(a_low, b_low), self.both(a_high, b_high))
            self._both[a, b] = result
        return result

    def negate(self, guard: Guard) -> Guard:
        result = self._negated.get(guard)
        if result is None:
            variable, low, high = self._nodes[guard]
            result = self._negated[guard] = self._node(variable, self.negate(low), self.negate(high))
            self._negated[result] = guard
        return result

    def either(self, a: Guard, b: Guard) -> Guard:
        if not a or not b:
            return a or b
        return self.negate(self.both(self.negate(a), self.negate(b)))

    def without(self, a: Guard, b: Guard) -> Guard:
        return self.both(a, self.negate(b))

    def implies(self, a: Guard, b: Guard) -> bool:
        return self.both(a, b) == a

    def cost(self, guard: Guard) -> float:
        """The least that must be assumed for the guard to hold."""
        cost = self._costs.get(guard)
        if cost is None:
            variable, low, high = self._nodes[guard]
            if_false, if_true, _ = self._variables[variable]
            cost = self._costs[guard] = min(if_false + self.cost(low), if_true + self.cost(high))
        return cost

    def assumptions(self, guard: Guard) -> list[str]:
        """The reasons met on the cheapest way to satisfy the guard."""
        reasons: list[str] = []
        while guard > ALWAYS:
            variable, low, high = self._nodes[guard]
            if_false, if_true, reason = self._variables[variable]
            is_true = if_true + self.cost(high) < if_false + self.cost(low)
            if reason and reason not in reasons and (if_true > if_false if is_true else if_false > if_true):
                reasons.append(reason)
            guard = high if is_true else low
        return reasons
