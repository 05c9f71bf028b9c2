"""Runs loops: exactly where they are short and known, and otherwise for a few sample iterations."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Final

from bot.analysis import costs
from bot.analysis.events import Iteration, Located, Loop
from bot.analysis.guards import NEVER
from bot.analysis.machine import Finished, Machine
from bot.analysis.python import containers, expressions, statements
from bot.analysis.values import NONE, Const, Maybe, Seq, Value

MAX_EXACT: Final = 12
_DEAR_LOOP_STEPS: Final = 15_000
_DEAR_TRAINING_STEPS: Final = 1500
_DEAR_ITERATION_STEPS: Final = 40
_COUNTS_TIME: Final = re.compile(r"(?i)epoch|iter|episode|batch|^(global_)?step|^it$|^ep?$")


@contextmanager
def _running(vm: Machine, loop: Loop) -> Iterator[None]:
    frame, entry, backwards = vm.frame, vm.path, len(vm.trace.backwards)
    outer = vm.loops, frame.broke, frame.continued
    frame.broke = frame.continued = NEVER
    vm.loops = (*vm.loops, Iteration(loop, 0))
    try:
        yield
        vm.continue_on(vm.guards.either(vm.path, frame.broke), entry)
    finally:
        vm.loops, frame.broke, frame.continued = outer
    if len(vm.trace.backwards) > backwards and vm.is_settled(vm.trace):
        raise Finished


class _Progress:
    """Decides when further iterations would show nothing new."""

    def __init__(self, vm: Machine, loop: Loop, is_repetitive: bool) -> None:
        self.vm, self.loop, self.is_repetitive = vm, loop, is_repetitive
        self.first_backward, self.first_step, self.done = len(vm.trace.backwards), vm.steps, 0

    def iterate(self, body: Callable[[], object]) -> None:
        vm = self.vm
        vm.spend(1)
        vm.loops = (*vm.loops[:-1], Iteration(self.loop, self.done))
        entry = vm.path
        body()
        vm.continue_on(vm.guards.either(vm.path, vm.frame.continued), entry)
        vm.frame.continued = NEVER
        self.done += 1

    def can_skip(self, position: int, count: int) -> bool:
        """A long stack of layers is represented by its first two and its last."""
        if self.vm.steps - self.first_step < _DEAR_ITERATION_STEPS * self.done or self.vm.steps < _DEAR_TRAINING_STEPS:
            return False
        return (count > 5 and position < count - 1) or not _uses_target(self.loop.node)

    def needs_a_third(self) -> bool:
        """A carried state that starts without a gradient fails only in the third iteration."""
        recent = self.vm.trace.backwards[self.first_backward :]
        if self.done != 2 or self.vm.steps - self.first_step > _DEAR_LOOP_STEPS:
            return False
        return any(one.retains and one.parameters for one in recent) and not any(one.spoiled for one in recent)

    def has_seen_enough(self) -> bool:
        if self.done and self.vm.is_idling():
            return True
        if not self.is_repetitive:
            return False
        backwards = [backward.site.node for backward in self.vm.trace.backwards[self.first_backward :]]
        is_dear = self.vm.steps - self.first_step > _DEAR_LOOP_STEPS
        if self.done == 1 and backwards and self.vm.steps - self.first_step > _DEAR_TRAINING_STEPS:
            # Once is enough if an inner loop has repeated the training step already, or no state is in question.
            return len(set(backwards)) < len(backwards) or not self.vm.context.blames_state
        if self.needs_a_third():
            return False
        return self.done > 1 and (is_dear or len(backwards) > 2 or (bool(backwards) and self.loop.approximate))


def _uses_target(loop: Located) -> bool:
    if not isinstance(loop, ast.For) or not isinstance(loop.target, ast.Name):
        return True
    names = (node for statement in loop.body for node in ast.walk(statement) if isinstance(node, ast.Name))
    return any(name.id == loop.target.id for name in names)


def each(vm: Machine, node: Located, iterable: Value, body: Callable[[Value], object]) -> None:
    sequence = containers.as_sequence(vm, iterable)
    loop = Loop(node, not sequence.exact)
    with _running(vm, loop):
        progress = _Progress(vm, loop, sequence.kind == "range" or not sequence.exact)
        items = list(sequence.items)
        is_sampled = not sequence.exact and len(items) == 2
        for position, item in enumerate(items):
            if not vm.path:
                break
            if sequence.kind == "members" and vm.idle_since is not None:
                vm.idle_since = vm.effort  # an optimizer's parameter groups must come out whole
            if sequence.kind == "range" and position >= 2 and progress.can_skip(position, len(items)):
                loop.approximate = True
                continue
            if progress.done and progress.has_seen_enough():
                loop.approximate = True
                break
            if not isinstance(item, Maybe):
                progress.iterate(partial(body, item))
            elif present := vm.guards.both(vm.path, item.guard):
                absent, vm.path = vm.guards.without(vm.path, item.guard), present
                progress.iterate(partial(body, item.value))
                vm.path = vm.guards.either(vm.path, absent)
        if is_sampled and vm.path and not isinstance(items[1], Maybe) and progress.needs_a_third():
            progress.iterate(partial(body, items[1]))


def _whole(iterable: Value, target: ast.expr, body: Sequence[ast.AST]) -> Value:
    """Samples of `layers[k]` would put layers side by side that are not, so such a short loop runs in full."""
    if not isinstance(iterable, Seq) or iterable.span is None or len(body) > 1 or isinstance(body[0], ast.For):
        return iterable
    lookups = [part for part in ast.walk(body[0]) if isinstance(part, ast.Subscript)]
    if len(lookups) != 1 or getattr(lookups[0].slice, "id", None) != getattr(target, "id", ""):
        return iterable
    return Seq([Const(n) for n in iterable.span])


def run_for(vm: Machine, statement: ast.For) -> None:
    counts_time = isinstance(statement.target, ast.Name) and _COUNTS_TIME.search(statement.target.id)

    def body(item: Value) -> None:
        if counts_time and isinstance(item, Const) and type(item.value) is int:
            item = Const(item.value, costs.DATA)  # the loop may be cut short, yet `epoch > 5` comes true
        statements.assign(vm, statement.target, item)
        statements.run_block(vm, statement.body)

    iterable = _whole(expressions.evaluate(vm, statement.iter), statement.target, statement.body)
    is_empty = isinstance(iterable, Seq) and not iterable.items and vm.frame.fixed_site is None
    if is_empty and vm.leads_to_training(vm.frame.call.path, statement):
        iterable = containers.unknown_sequence()  # the reporter's run had data, which we failed to follow
    each(vm, statement, iterable, body)
    if vm.path and statement.orelse:
        statements.run_block(vm, statement.orelse)


def run_while(vm: Machine, statement: ast.While) -> None:
    loop = Loop(statement, approximate=True)
    with _running(vm, loop):
        progress = _Progress(vm, loop, is_repetitive=True)
        while vm.path and progress.done < MAX_EXACT and not progress.has_seen_enough():
            holds = vm.guards.both(vm.path, expressions.condition(vm, statement.test))
            is_counted = holds == vm.path and not isinstance(statement.test, ast.Constant)
            if not holds or (progress.done >= 2 and not is_counted):
                break
            progress.iterate(partial(statements.run_block, vm, statement.body))


def run_break(vm: Machine) -> None:
    vm.frame.broke, vm.path = vm.guards.either(vm.frame.broke, vm.path), NEVER


def run_continue(vm: Machine) -> None:
    vm.frame.continued, vm.path = vm.guards.either(vm.frame.continued, vm.path), NEVER


def comprehend(vm: Machine, generators: list[ast.comprehension], element: ast.expr, emit: Callable[[], None]) -> None:
    if not generators:
        emit()
        return
    generator = generators[0]

    def rest() -> Value:
        comprehend(vm, generators[1:], element, emit)
        return NONE

    def body(item: Value) -> None:
        statements.assign(vm, generator.target, item)
        guard = vm.path
        for test in generator.ifs:
            guard = vm.guards.both(guard, expressions.condition(vm, test))
        vm.under(guard, rest)

    each(vm, generator.iter, _whole(expressions.evaluate(vm, generator.iter), generator.target, [element]), body)


def sample_range(start: int | None, stop: int | None, step: int | None) -> Seq:
    if start is None or not step:
        return containers.unknown_sequence(plain=True, kind="range")
    if stop is None:
        return Seq([Const(start, costs.DATA), Const(start + step, costs.DATA)], "range", exact=False)
    numbers = range(start, stop, step)
    if not numbers[MAX_EXACT:]:
        return Seq([Const(n) for n in numbers], "range")
    if numbers[64:]:
        return sample_range(start, None, step)
    return Seq([Const(n) for n in (numbers[0], numbers[1], numbers[-1])], "range", exact=False, span=numbers)
