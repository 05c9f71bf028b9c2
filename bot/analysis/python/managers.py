"""`with` blocks."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from bot.analysis.autograd import modes
from bot.analysis.guards import Guard
from bot.analysis.machine import Machine
from bot.analysis.natives import native
from bot.analysis.python import calls, chores, expressions, objects, statements
from bot.analysis.values import NONE, Args, Bound, Function, Instance, Keywords, Value


@native("contextlib.contextmanager")
def _context_manager(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return replace(args[0], is_manager=True) if args and isinstance(args[0], Function) else NONE


def run_with(vm: Machine, statement: ast.With, position: int = 0) -> None:
    if position == len(statement.items):
        statements.run_block(vm, statement.body)
        return
    item, grad_enabled = statement.items[position], vm.grad_enabled
    manager = expressions.evaluate(vm, item.context_expr)

    def block(entered: Value) -> None:
        if item.optional_vars is not None:
            statements.assign(vm, item.optional_vars, entered)
        run_with(vm, statement, position + 1)

    try:
        if isinstance(manager, Bound) and isinstance(manager.function, Function) and manager.function.is_manager:
            _around_yield(vm, manager, manager.function, block)
        elif isinstance(manager, Instance) and objects.class_member(manager.cls, "__exit__"):
            path = vm.path
            block(calls.call_method(vm, manager, "__enter__", []))
            left, vm.path = vm.path, path  # it is also left by `return` and `break`
            calls.call_method(vm, manager, "__exit__", [NONE] * 3)
            vm.path = left
        else:
            vm.grad_enabled = modes.mode_of(vm, manager, vm.grad_enabled)
            block(manager)
    finally:
        vm.grad_enabled = grad_enabled


def _around_yield(vm: Machine, manager: Bound, function: Function, block: Callable[[Value], None]) -> None:
    """The block runs once, at the generator's first `yield`, on the whole path that leads to the `with`."""
    frame, path, loops = vm.frame, vm.path, vm.loops
    ends: list[Guard] = []

    def at_yield(value: Value) -> None:
        if ends:
            return
        inner = vm.frame, vm.path, vm.loops
        vm.frame, vm.path, vm.loops = frame, path, loops
        try:
            block(value)
            ends.append(vm.path)
        finally:
            vm.frame, vm.path, vm.loops = inner

    if not chores.only_watches(function):
        calls.run_function(vm, function, manager.args, manager.keywords or {}, at_yield)
    if ends:
        vm.path = ends[0]
    else:
        block(NONE)
