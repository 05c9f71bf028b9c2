"""Guards against truth tables: a formula is also kept as the set of assignments that satisfy it."""

import math
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.engine.guards import ALWAYS, NEVER, Guards, OutOfBudget

COUNT = 4
ROWS = frozenset(product((False, True), repeat=COUNT))
PRICES = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=COUNT, max_size=COUNT)  # if false, if true
FORMULAS = st.recursive(
    st.integers(0, COUNT - 1),
    lambda inner: (
        st.tuples(st.sampled_from(["both", "either", "without"]), inner, inner) | st.tuples(st.just("negate"), inner)
    ),
    max_leaves=10,
)
ON_ROWS = {"both": frozenset.__and__, "either": frozenset.__or__, "without": frozenset.__sub__, "negate": ROWS.__sub__}
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


class Table:
    def __init__(self, prices):
        self.prices, self.guards = prices, Guards()
        self.variables = [self.guards.fresh(true, false, str(at)) for at, (false, true) in enumerate(prices)]

    def build(self, formula):
        if isinstance(formula, int):
            return self.variables[formula], frozenset(row for row in ROWS if row[formula])
        guards, rows = zip(*map(self.build, formula[1:]), strict=True)
        return getattr(self.guards, formula[0])(*guards), ON_ROWS[formula[0]](*rows)

    def price(self, row):
        return sum(prices[outcome] for prices, outcome in zip(self.prices, row, strict=True))


def with_a_free_outcome(prices):
    return [(false - min(false, true), true - min(false, true)) for false, true in prices]


@quick
@given(FORMULAS, FORMULAS)
def test_equality_and_implication_are_those_of_the_truth_tables(first, second):
    table = Table([(0, 0)] * COUNT)
    (a, a_rows), (b, b_rows) = table.build(first), table.build(second)
    assert (a == b, table.guards.implies(a, b)) == (a_rows == b_rows, a_rows <= b_rows)
    assert (a == NEVER, a == ALWAYS) == (not a_rows, a_rows == ROWS)


@quick
@given(PRICES.map(with_a_free_outcome), FORMULAS)
def test_the_cost_and_the_assumptions_are_those_of_a_cheapest_row(prices, formula):
    table = Table(prices)
    guard, rows = table.build(formula)
    least = min(map(table.price, rows), default=math.inf)
    assert table.guards.cost(guard) == least
    paid = [{str(at) for at in range(COUNT) if prices[at][row[at]]} for row in rows if table.price(row) == least]
    assert set(table.guards.assumptions(guard)) in (paid or [set()])


@quick
@given(st.lists(st.integers(0, 5), min_size=1, max_size=6))
def test_coarsened_guards_are_a_partition_with_the_same_relative_costs(prices):
    guards = Guards()
    coarse = guards.coarsened([guards.fresh(price, 0) for price in prices])
    assert [guards.cost(guard) for guard in coarse] == [price - min(prices) for price in prices]
    covered = NEVER
    for guard in coarse:
        assert guards.both(covered, guard) == NEVER
        covered = guards.either(covered, guard)
    assert covered == ALWAYS


def parity(guards, count):
    odd = NEVER
    for _ in range(count):
        bit = guards.fresh(1, 0)
        odd = guards.either(guards.without(odd, bit), guards.without(bit, odd))
    return odd


def test_an_intricate_condition_is_traded_for_a_small_one_of_the_same_cost():
    guards = Guards()
    path, condition = guards.fresh(2, 0), parity(guards, 10)
    part = guards.narrowed(path, condition)
    assert guards.is_intricate(condition) and not guards.is_intricate(part)
    assert guards.implies(part, path) and guards.cost(part) == 3


def test_work_on_guards_is_budgeted():
    guards = Guards()
    guards.most_work = 10
    with pytest.raises(OutOfBudget):
        parity(guards, 30)
