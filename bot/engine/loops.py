"""Runs loops: exactly where they are short and known, and otherwise for a few sample iterations."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from bot import limits
from bot.engine import containers, costs, operators, unknowns
from bot.engine.guards import NEVER
from bot.engine.machine import Machine
from bot.engine.sites import Iteration, Located, Loop
from bot.engine.values import NONE, Class, Const, Instance, Maybe, Seq, Stream, Value


@contextmanager
def _running(vm: Machine, loop: Loop) -> Iterator[None]:
    frame, entry, milestone = vm.frame, vm.path, vm.milestones()
    outer = frame.broke, frame.continued
    frame.broke = frame.continued = NEVER
    vm.loops = (*vm.loops, Iteration(loop, 0))
    try:
        yield
        vm.continue_on(vm.guards.either(vm.path, frame.broke), entry)
    finally:
        frame.broke, frame.continued = outer
        vm.loops = vm.loops[:-1]
    vm.after_loop(milestone)


class _Progress:
    """Decides when further iterations would show nothing new."""

    def __init__(self, vm: Machine, loop: Loop, is_repetitive: bool) -> None:
        self.vm, self.loop, self.is_repetitive = vm, loop, is_repetitive
        self.milestone, self.first_step, self.done = vm.milestones(), vm.steps, 0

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
        if (
            self.vm.steps - self.first_step < limits.DEAR_ITERATION_STEPS * self.done
            or self.vm.steps < limits.DEAR_RUN_STEPS
        ):
            return False
        return (count > 5 and position < count - 1) or not _uses_target(self.loop.node)

    def is_wanted(self) -> bool | None:
        return self.vm.wants_iteration(self.loop, self.milestone, self.done, self.vm.steps - self.first_step)

    def has_seen_enough(self) -> bool:
        if self.done and self.vm.is_idling():
            return True
        if not self.is_repetitive:
            return False
        if (is_wanted := self.is_wanted()) is not None:
            return not is_wanted
        return self.done > 1 and self.vm.steps - self.first_step > limits.DEAR_LOOP_STEPS

    def take(self, item: Value, body: Callable[[Value], object]) -> None:
        vm = self.vm
        if not isinstance(item, Maybe):
            self.iterate(partial(body, item))
        elif present := vm.guards.both(vm.path, item.guard):
            absent, vm.path = vm.guards.without(vm.path, item.guard), present
            self.iterate(partial(body, item.value))
            vm.path = vm.guards.either(vm.path, absent)


def _uses_target(loop: Located) -> bool:
    if not isinstance(loop, ast.For) or not isinstance(loop.target, ast.Name):
        return True
    names = (node for statement in loop.body for node in ast.walk(statement) if isinstance(node, ast.Name))
    return any(name.id == loop.target.id for name in names)


def _each_pulled(vm: Machine, node: Located, stream: Stream, body: Callable[[Value], object]) -> None:
    loop = Loop(node, approximate=False)
    with _running(vm, loop):
        progress = _Progress(vm, loop, is_repetitive=False)
        while vm.path and not progress.has_seen_enough():
            vm.loops = (*vm.loops[:-1], Iteration(loop, progress.done))  # making an item is part of its iteration
            if (item := stream.pull(stream)) is None:
                break
            loop.approximate = progress.is_repetitive = not stream.exact
            progress.take(item, body)


def each(vm: Machine, node: Located, iterable: Value, body: Callable[[Value], object]) -> None:
    iterable = containers.iterator_of(vm, iterable)
    if isinstance(iterable, Stream) and iterable.rest is None:
        _each_pulled(vm, node, iterable, body)
        return
    sequence = containers.as_sequence(vm, iterable)
    loop = Loop(node, not sequence.exact)
    with _running(vm, loop):
        progress = _Progress(vm, loop, sequence.kind == "range" or not sequence.exact)
        items = list(sequence.items)
        untouched: set[Class] = set()  # a walk over a model's parts that left one as it was leaves its like too
        for position, item in enumerate(items):
            if not vm.path:
                break
            part = item.value if isinstance(item, Maybe) else item
            kind = part.cls if sequence.kind == "members" and isinstance(part, Instance) else None
            if kind in untouched:
                continue
            if sequence.kind == "members" and vm.idle_since is not None:
                vm.idle_since = vm.effort  # groups of a model's parts must come out whole
            if sequence.kind == "range" and position >= 2 and progress.can_skip(position, len(items)):
                loop.approximate = True
                continue
            if progress.done and progress.has_seen_enough():
                loop.approximate = True
                break
            changes = vm.record.changes
            progress.take(item, body)
            if kind and vm.record.changes == changes:
                untouched.add(kind)
        if not sequence.exact and len(items) == 2 and vm.path and progress.is_wanted():
            progress.take(items[1], body)


def _whole(iterable: Value, target: ast.expr, body: Sequence[ast.AST]) -> Value:
    """Samples of `layers[k]` would put layers side by side that are not, so such a short loop runs in full."""
    if not isinstance(iterable, Seq) or iterable.span is None or len(body) > 1 or isinstance(body[0], ast.For):
        return iterable
    lookups = [part for part in ast.walk(body[0]) if isinstance(part, ast.Subscript)]
    if len(lookups) != 1 or getattr(lookups[0].slice, "id", None) != getattr(target, "id", ""):
        return iterable
    return Seq([Const(n) for n in iterable.span])


def run_for(vm: Machine, statement: ast.For) -> None:
    iterable = _whole(vm.evaluate(statement.iter), statement.target, statement.body)
    is_goal = vm.frame.fixed_site is None and vm.is_goal(vm.frame.call.path, statement)
    counts_time = is_goal and isinstance(iterable, Seq) and iterable.kind == "range" and len(iterable.items) > 2

    def body(item: Value) -> None:
        if counts_time and isinstance(item, Const) and type(item.value) is int:
            item = Const(item.value, costs.DATA)  # the loop may be cut short, yet `epoch > 5` comes true
        vm.assign(statement.target, item)
        vm.run_block(statement.body)

    if isinstance(iterable, Seq) and not iterable.items and is_goal:
        iterable = unknowns.sequence()  # the real run had data, which we failed to follow
    each(vm, statement, iterable, body)
    if vm.path and statement.orelse:
        vm.run_block(statement.orelse)


def run_while(vm: Machine, statement: ast.While) -> None:
    loop = Loop(statement, approximate=True)
    with _running(vm, loop):
        progress = _Progress(vm, loop, is_repetitive=True)
        while vm.path and progress.done < limits.EXACT_ITERATIONS and not progress.has_seen_enough():
            holds = vm.guards.both(vm.path, operators.condition(vm, statement.test))
            is_counted = holds == vm.path and not isinstance(statement.test, ast.Constant)
            if not holds or (progress.done >= 2 and not is_counted):
                break
            progress.iterate(partial(vm.run_block, statement.body))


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
        vm.assign(generator.target, item)
        guard = vm.path
        for test in generator.ifs:
            guard = vm.guards.both(guard, operators.condition(vm, test))
        vm.under(guard, rest)

    each(vm, generator.iter, _whole(vm.evaluate(generator.iter), generator.target, [element]), body)


def sample_range(start: int | None, stop: int | None, step: int | None) -> Seq:
    if start is None or not step:
        return unknowns.sequence(plain=True, kind="range")
    if stop is None:
        return Seq([Const(start, costs.DATA), Const(start + step, costs.DATA)], "range", exact=False)
    numbers = range(start, stop, step)
    if not numbers[limits.EXACT_ITERATIONS :]:
        return Seq([Const(n) for n in numbers], "range")
    if numbers[64:]:
        return sample_range(start, None, step)
    return Seq([Const(n) for n in (numbers[0], numbers[1], numbers[-1])], "range", exact=False, span=numbers)
