"""`with` blocks."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bot.engine import containers
from bot.engine.classes import class_member
from bot.engine.machine import Machine
from bot.engine.natives import argument, builtin
from bot.engine.values import NONE, Args, Function, Instance, Keywords, Maybe, Native, Stream, Value


@dataclass(slots=True, eq=False, repr=False)
class _Managed(Value):
    """What a `contextmanager` returns: a call that waits for a `with`."""

    begin: Callable[[], Value]


@builtin("contextlib.contextmanager")
def _context_manager(vm: Machine, args: Args, keywords: Keywords) -> Value:
    function = argument(args, keywords, 0)

    def prepare(vm: Machine, args: Args, keywords: Keywords) -> Value:
        return _Managed(partial(vm.call, function, args, keywords))

    return Native(prepare, "intrinsic.manager")


def _entered_by(manager: Instance) -> Iterator[Value]:
    """The managers that its `__enter__` always enters and leaves open, as with `self.inner.__enter__()`."""
    enter = class_member(manager.cls, "__enter__")
    body = enter.node.body if isinstance(enter, Function) and isinstance(enter.node, ast.FunctionDef) else []
    for statement in body:
        match getattr(statement, "value", None):
            case ast.Call(ast.Attribute(ast.Attribute(ast.Name("self"), name), "__enter__")) if name in manager.members:
                yield manager.members[name]


def run_with(vm: Machine, statement: ast.With, position: int = 0) -> None:
    if position == len(statement.items):
        vm.run_block(statement.body)
        return
    item, recording, path = statement.items[position], vm.recording, vm.path
    region = vm.region
    manager = entered = vm.evaluate(item.context_expr)
    leave: Callable[[], object] | None = None
    try:
        if isinstance(manager, _Managed) and isinstance(stream := manager.begin(), Stream):
            first = stream.pull(stream) or NONE
            entered, leave = (
                first.value if isinstance(first, Maybe) else first,
                partial(containers.as_sequence, vm, stream),
            )
        elif isinstance(manager, Instance) and class_member(manager.cls, "__exit__"):
            entered, leave = (
                vm.call_method(manager, "__enter__", []),
                partial(vm.call_method, manager, "__exit__", [NONE] * 3),
            )
            for inner in _entered_by(manager):
                if (mode := vm.recording_in(inner)) is not None:
                    vm.recording, vm.region = mode, vm.region_in(inner)
        elif (mode := vm.recording_in(manager)) is not None:
            vm.recording, vm.region = mode, vm.region_in(manager)
        if item.optional_vars is not None:
            vm.assign(item.optional_vars, entered)
        run_with(vm, statement, position + 1)
        if leave:
            left, vm.path = vm.path, path  # it is also left by `return` and `break`
            leave()
            vm.path = left
    finally:
        vm.recording, vm.region = recording, region
