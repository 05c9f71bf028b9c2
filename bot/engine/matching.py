"""`match` statements."""

from __future__ import annotations

import ast
from functools import partial

from bot.engine import containers, operators, types
from bot.engine.guards import ALWAYS, NEVER, Guard
from bot.engine.machine import Machine
from bot.engine.natives import BUILTINS
from bot.engine.values import Const, Instance, Seq, Unknown, Value


def run_match(vm: Machine, statement: ast.Match) -> None:
    subject, guards, entry = vm.evaluate(statement.subject), vm.guards, vm.path
    remaining, ends = entry, NEVER
    for case in statement.cases:
        vm.path = remaining
        captures: dict[str, Value] = {}
        vm.path = guards.both(remaining, _matches(vm, case.pattern, subject, captures))
        if vm.path:
            for name, value in captures.items():
                vm.bind_name(name, value)
            if case.guard is not None:
                vm.path = guards.both(vm.path, operators.condition(vm, case.guard))
        remaining = guards.without(remaining, vm.path)
        if vm.path:
            vm.run_block(case.body)
        ends = guards.either(ends, vm.path)
        if not remaining:
            break
    vm.continue_on(guards.either(ends, remaining), entry)


def _matches(vm: Machine, pattern: ast.pattern, subject: Value, captures: dict[str, Value]) -> Guard:
    if isinstance(pattern, ast.MatchValue):
        return operators.compare(vm, ast.Eq(), subject, vm.evaluate(pattern.value))
    if isinstance(pattern, ast.MatchSingleton):
        return operators.compare(vm, ast.Is(), subject, Const(pattern.value))
    if isinstance(pattern, ast.MatchAs | ast.MatchStar):
        if pattern.name:
            captures[pattern.name] = subject
        inner = getattr(pattern, "pattern", None)
        return _matches(vm, inner, subject, captures) if inner else ALWAYS
    holds = NEVER
    if isinstance(pattern, ast.MatchOr):
        for option in pattern.patterns:
            holds = vm.guards.either(holds, _matches(vm, option, subject, captures))
        return holds
    holds, parts = _taken_apart(vm, pattern, subject)
    for inner, part in parts if holds else ():
        holds = vm.guards.both(holds, _matches(vm, inner, part, captures))
    return holds


def _taken_apart(vm: Machine, pattern: ast.pattern, subject: Value) -> tuple[Guard, list[tuple[ast.pattern, Value]]]:
    """Whether the subject has the pattern's outer form, and its part for each inner pattern."""
    if isinstance(pattern, ast.MatchSequence):
        count = len(pattern.patterns)
        star = next((at for at, part in enumerate(pattern.patterns) if isinstance(part, ast.MatchStar)), None)

        def fits(value: Value) -> Guard:
            if isinstance(value, Seq) and value.exact:
                length = len(containers.present(vm, value))
                return int(length == count if star is None else length >= count - 1)
            return vm.undecided((value, pattern)) if isinstance(value, Seq | Unknown) else NEVER

        holds = vm.where(subject, fits)
        return holds, list(
            zip(pattern.patterns, containers.unpack(vm, subject, count, star), strict=True)
        ) if holds else []
    if isinstance(pattern, ast.MatchMapping):
        holds, keys = types.is_instance(vm, subject, BUILTINS["dict"]), [vm.evaluate(key) for key in pattern.keys]
        for key in keys:
            holds = vm.guards.both(holds, vm.where(subject, partial(operators.contains, vm, item=key)))
        values = (containers.get_item(vm, subject, key) for key in keys if holds)
        return holds, list(zip(pattern.patterns, values, strict=False))
    assert isinstance(pattern, ast.MatchClass)
    holds = types.is_instance(vm, subject, vm.evaluate(pattern.cls))
    likeliest = vm.likeliest(subject)
    fields = list(likeliest.members.values()) if isinstance(likeliest, Instance) else [subject]
    named = (vm.get_attribute(subject, name) for name in pattern.kwd_attrs if holds)
    return holds, [*zip(pattern.patterns, fields, strict=False), *zip(pattern.kwd_patterns, named, strict=False)]
