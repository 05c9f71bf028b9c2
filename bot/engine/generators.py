"""Generators. Each runs in a coroutine, so that the code after a `yield` waits for its consumer."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Final
from weakref import WeakKeyDictionary

from bot.engine.guards import Guard
from bot.engine.machine import CallFrame, Machine
from bot.engine.sites import Iteration
from bot.engine.values import Function, Maybe, Stream, Value

_YIELDS: Final[WeakKeyDictionary[ast.AST, bool]] = WeakKeyDictionary()


def _yields(node: ast.AST) -> bool:
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.FunctionDef | ast.Lambda))
    return any(isinstance(child, ast.Yield | ast.YieldFrom) or _yields(child) for child in inner)


def is_generator(vm: Machine, function: Function) -> bool:
    node = function.node
    if node not in _YIELDS:
        lines = vm.codebase.tree.lines(function.module.path)[node.lineno - 1 : node.end_lineno]
        _YIELDS[node] = any("yield" in line for line in lines) and _yields(node)
    return _YIELDS[node]


def start(vm: Machine, body: Callable[[], object]) -> Stream:
    from greenlet import getcurrent, greenlet

    coroutine = greenlet(body)
    vm.generators.append(coroutine)
    paused: tuple[CallFrame, Guard, tuple[Iteration, ...]] | None = None
    is_running = False

    def pull(stream: Stream) -> Value | None:
        nonlocal paused, is_running
        if coroutine.dead or is_running:
            return None
        frame, path, loops = vm.frame, vm.path, vm.loops
        if paused:
            vm.frame, vm.path, vm.loops = paused[0], paused[1], (*loops, *paused[2])
        coroutine.parent, is_running = getcurrent(), True
        try:
            item: Value = coroutine.switch()
            paused = vm.frame, vm.path, vm.loops[len(loops) :]
        finally:
            vm.frame, vm.path, vm.loops, is_running = frame, path, loops, False
        if coroutine.dead:
            return None
        stream.exact &= not any(iteration.loop.approximate for iteration in paused[2])
        return item if vm.guards.implies(path, paused[1]) else Maybe(paused[1], item)

    return Stream(pull)


def emit(vm: Machine, value: Value) -> None:
    """Hand a value to the consumer, and wait until it wants the next."""
    from greenlet import getcurrent

    if (current := getcurrent()) in vm.generators and current.parent is not None:
        current.parent.switch(value)


def close_all(vm: Machine) -> None:
    while vm.generators:
        if coroutine := vm.generators.pop():  # true while it is suspended
            from greenlet import getcurrent

            coroutine.parent = getcurrent()
            coroutine.throw()
