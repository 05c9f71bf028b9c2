"""`try` statements. A handler runs for an exception that is sure to come, or as a guess."""

from __future__ import annotations

import ast
from functools import reduce
from typing import Final

from bot.engine import costs
from bot.engine.guards import NEVER, Guard
from bot.engine.machine import Machine
from bot.engine.values import Unknown

_CATCH_ALL: Final = frozenset({"Exception", "BaseException"})
_NEVER_GUESSED: Final = frozenset({"ImportError", "ModuleNotFoundError", "KeyboardInterrupt", "StopIteration"})


def _caught_by(handler: ast.ExceptHandler) -> frozenset[str]:
    types = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = {getattr(one, "id", None) or getattr(one, "attr", "Exception") for one in types}
    if "LookupError" in names:
        names |= {"KeyError", "IndexError"}
    return frozenset(names | {"Exception"} if names & _CATCH_ALL else names)


def _is_worth_a_guess(vm: Machine, statement: ast.Try, handler: ast.ExceptHandler) -> bool:
    if vm.imported.in_progress or isinstance(handler.body[-1], ast.Raise) or _caught_by(handler) <= _NEVER_GUESSED:
        return False
    if any(isinstance(part, ast.Import | ast.ImportFrom) for part in statement.body):
        return False
    return not all(isinstance(part, ast.Pass | ast.Continue | ast.Break) for part in handler.body)


def _run_body(vm: Machine, statement: ast.Try) -> None:
    """A guessed exception comes from the first statement or from the last."""
    guessed = [handler for handler in statement.handlers if _is_worth_a_guess(vm, statement, handler)]
    for part in filter(None, (statement.body[:-1], statement.body[-1:])):
        for handler in guessed if vm.path else ():
            fails = vm.presumed((handler, part[0]), False, costs.GUESS, costs.EXCEPTION)
            vm.frame.thrown += ((vm.guards.both(vm.path, fails), min(_caught_by(handler))),)
            vm.path = vm.guards.without(vm.path, fails)
        if vm.path:
            vm.run_block(part)


def run_try(vm: Machine, statement: ast.Try) -> None:
    frame, guards, entry = vm.frame, vm.guards, vm.path
    outer = frame.catches, frame.thrown
    caught = [_caught_by(handler) for handler in statement.handlers]
    frame.catches, frame.thrown = frozenset().union(*caught), ()
    try:
        _run_body(vm, statement)
        thrown: tuple[tuple[Guard, str], ...] = frame.thrown
    finally:
        frame.catches, frame.thrown = outer
    if vm.path:
        vm.run_block(statement.orelse)
    ends = vm.path
    for handler, names in zip(statement.handlers, caught, strict=True):
        vm.path = reduce(guards.either, (path for path, name in thrown if names & {name, "Exception"}), NEVER)
        thrown = tuple((path, name) for path, name in thrown if not names & {name, "Exception"})
        if vm.path:
            if handler.name:
                vm.bind_name(handler.name, Unknown(plain=True))
            vm.run_block(handler.body)
        ends = guards.either(ends, vm.path)
    if statement.finalbody:
        vm.path = entry  # it also runs after `return` and `break`
        vm.run_block(statement.finalbody)
        ends = guards.both(ends, vm.path)
    vm.continue_on(ends, entry)
