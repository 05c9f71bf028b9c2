"""Runs statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from bot.engine import (
    calls,
    containers,
    costs,
    expressions,
    handlers,
    imports,
    loops,
    managers,
    matching,
    objects,
    operators,
)
from bot.engine.guards import ALWAYS, NEVER, Guard, OutOfBudget
from bot.engine.machine import Finished, Machine, Thrown
from bot.engine.values import NONE, Class, Const, Function, Lazy, Scope, Seq, Unknown, Value
from bot.internal_errors import gap_for

_BINDINGS: Final = {
    "staticmethod": "static",
    "classmethod": "class",
    "property": "property",
    "cached_property": "property",
}


def run_block(vm: Machine, body: list[ast.stmt]) -> None:
    frame, covered = vm.frame, vm.record.statements
    vm.steps += len(body)
    if vm.steps + (vm.guards.work >> 2) > vm.budget:  # `spend`, without the call
        raise OutOfBudget
    for statement in body:
        handler = _HANDLERS.get(type(statement))
        if handler is None:
            continue
        covered.add(statement)
        frame.statement = frame.node = statement
        path = frame.statement_path = vm.path
        try:
            handler(vm, statement)
        except (OutOfBudget, Finished):
            raise
        except Thrown as thrown:
            frame.thrown, vm.path = (*frame.thrown, (path, str(thrown))), NEVER
        except Exception as error:
            # One statement that we model badly must not cost the answer.
            vm.record.gaps[
                gap_for(error, *(frame.fixed_site.key if frame.fixed_site else (frame.call.path, statement.lineno)))
            ] = None
            vm.frame, vm.path = frame, path
        if not vm.path:
            return


def assign(vm: Machine, target: ast.expr, value: Value) -> None:
    if type(target) is ast.Name:
        if type(value) is Unknown and not value.is_named:
            value.name, value.is_named = target.id, True
        scope = vm.frame.scope
        if vm.path == scope.birth and not scope.outer_names:
            scope.names[target.id] = value
        else:
            vm.bind_name(target.id, value)
    elif type(target) is ast.Attribute:
        if type(value) is Unknown and not value.is_named:
            value.name, value.is_named = target.attr, True
        holder = expressions.evaluate(vm, target.value)
        vm.frame.node = target
        objects.set_attribute(vm, holder, target.attr, value)
    elif isinstance(target, ast.Subscript):
        _assign_item(vm, target, expressions.evaluate(vm, target.value), expressions.evaluate(vm, target.slice), value)
    elif isinstance(target, ast.Tuple | ast.List):
        star = next((at for at, item in enumerate(target.elts) if isinstance(item, ast.Starred)), None)
        for item, part in zip(target.elts, containers.unpack(vm, value, len(target.elts), star), strict=True):
            assign(vm, item.value if isinstance(item, ast.Starred) else item, part)


def _assign_item(vm: Machine, target: ast.Subscript, holder: Value, key: Value, value: Value) -> None:
    vm.frame.node = target
    vm.note_target(holder)
    written = vm.spread(holder, lambda one: containers.set_item(vm, one, key, value))
    expressions.rebind(vm, target.value, holder, written)


def _adds_to_itself(statement: ast.Assign) -> bool:
    value = statement.value
    if not isinstance(value, ast.BinOp) or type(value.left) is not type(statement.targets[0]):
        return False
    return ast.unparse(value.left) == ast.unparse(statement.targets[0])


def _assign(vm: Machine, statement: ast.Assign) -> None:
    value = expressions.evaluate(vm, statement.value)
    if vm.loops and type(value) is Const and _adds_to_itself(statement):
        value = operators.counted(vm, value)
    for target in statement.targets:
        assign(vm, target, value)


def _annotated_assign(vm: Machine, statement: ast.AnnAssign) -> None:
    if statement.value is not None:
        assign(vm, statement.target, expressions.evaluate(vm, statement.value))


def _augmented_assign(vm: Machine, statement: ast.AugAssign) -> None:
    target = statement.target
    if isinstance(target, ast.Subscript):
        holder, key = expressions.evaluate(vm, target.value), expressions.evaluate(vm, target.slice)
        old = containers.get_item(vm, holder, key)
    else:
        old = expressions.evaluate(vm, target)
    operand = expressions.evaluate(vm, statement.value)
    vm.frame.node = statement
    new = operators.augmented(vm, statement.op, old, operand)
    if isinstance(target, ast.Subscript):
        _assign_item(vm, target, holder, key, new)
    else:
        assign(vm, target, new)


def _expression(vm: Machine, statement: ast.Expr) -> None:
    if not isinstance(statement.value, ast.Constant):
        expressions.evaluate(vm, statement.value)


def _spans(body: list[ast.stmt], lines: list[int]) -> bool:
    return bool(body) and any(body[0].lineno <= line <= (body[-1].end_lineno or 0) for line in lines)


def _condition(vm: Machine, statement: ast.If) -> Guard:
    path = vm.frame.call.path
    if vm.frame.fixed_site or not vm.is_goal(path, statement):
        return operators.condition(vm, statement.test)
    if not any(isinstance(part, ast.Call) for part in ast.walk(statement.test)):  # so it can be evaluated twice
        guard = operators.condition(vm, statement.test)
        left_out = statement.orelse if guard == ALWAYS else statement.body
        if guard in (ALWAYS, NEVER) and not any(vm.is_goal(path, part) for part in left_out):
            return guard
    # The way to a goal is taken even where no default selects it.
    tolerance, vm.tolerance = vm.tolerance, max(vm.tolerance, costs.OVERRIDE)
    try:
        guard = operators.condition(vm, statement.test)
    finally:
        vm.tolerance = tolerance
    shown = vm.shown_lines(path)
    in_body, in_else = _spans(statement.body, shown), _spans(statement.orelse, shown)
    proven = guard if in_body else vm.guards.negate(guard)
    if in_body != in_else and not vm.loops and vm.guards.both(proven, vm.path):
        return ALWAYS if in_body else NEVER
    return guard


def _also_run(vm: Machine) -> list[int]:
    return [line for path, line in vm.hints.also_run if path == vm.frame.call.path]


def _starts_with_constant(test: ast.expr) -> bool:
    """`if False:` and `if 0 and ready:` switch code off for good."""
    return _starts_with_constant(test.values[0]) if isinstance(test, ast.BoolOp) else isinstance(test, ast.Constant)


def _opened(vm: Machine, statement: ast.If, holds: Guard) -> Guard:
    """People edit constants too. An arm that they close is opened if it holds a line that the run must get to."""
    path, (file, line) = vm.frame.call.path, vm.hints.insisted
    optional = _also_run(vm)
    lines = [*vm.shown_lines(path), *optional, *[line] * (file == path)]
    closed = (
        statement.orelse
        if vm.guards.implies(vm.path, holds)
        else ()
        if vm.guards.both(vm.path, holds)
        else statement.body
    )
    if (
        not closed
        or not _spans(list(closed), lines)
        or _starts_with_constant(statement.test)
        or "__name__" in ast.dump(statement.test)
    ):
        return holds
    price = (costs.LIKELY, costs.OTHER_OPTION) if _spans(list(closed), optional) else (costs.OPAQUE, costs.EDITED)
    price = (costs.DATA, "") if _spans(list(closed), vm.shown_lines(path)) else price
    guard = vm.conditions.setdefault((statement, "opened"), vm.assume(*price))
    return guard if closed is statement.body else vm.guards.negate(guard)


def _comes_true_later(vm: Machine, statement: ast.If) -> bool:
    """A goal that waits for a buffer to fill, or a counter to rise, beyond the iterations that we sample."""
    if vm.frame.fixed_site or not any(iteration.loop.approximate for iteration in vm.loops):
        return False
    if not any(vm.is_goal(vm.frame.call.path, part) for part in statement.body):
        return False
    tests = (op for part in ast.walk(statement.test) if isinstance(part, ast.Compare) for op in part.ops)
    return any(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in tests)


def _only_fails(body: list[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], ast.Raise)


def _if(vm: Machine, statement: ast.If) -> None:
    guards, outer, holds = vm.guards, vm.path, _condition(vm, statement)
    if vm.frame.call.path in vm.hints.insistent_files and not vm.frame.fixed_site:
        holds = _opened(vm, statement, holds)
    taken = outer if holds == ALWAYS else holds and guards.narrowed(outer, vm.simple(holds))
    if not taken and vm.loops and _comes_true_later(vm, statement):
        taken = guards.narrowed(outer, vm.undecided(vm.tick()))
    if taken == outer or (taken and _only_fails(statement.orelse)):
        run_block(vm, statement.body)
        return
    if not taken or _only_fails(statement.body):
        run_block(vm, statement.orelse)
        return
    skipped, recording = guards.without(outer, taken), vm.recording
    ends = NEVER
    limit = guards.cost(vm.frame.entry if vm.tolerance < costs.OVERRIDE else ALWAYS) + costs.DEEPEST
    for arm, body in ((taken, statement.body), (skipped, statement.orelse)):
        vm.path = arm
        if body and (guards.cost(arm) <= max(limit, guards.cost(outer) + costs.DATA) or _spans(body, _also_run(vm))):
            run_block(vm, body)
        ends = guards.either(ends, vm.path)
    vm.continue_on(ends, outer)
    vm.recording |= recording
    frame = vm.frame
    if vm.path and frame.function and frame.scope.birth == outer and not (frame.broke or frame.continued):
        frame.scope.birth = vm.path  # where the function has returned, its variables need no value


def _return(vm: Machine, statement: ast.Return) -> None:
    value = NONE if statement.value is None else expressions.evaluate(vm, statement.value)
    vm.frame.returns.append((vm.path, value))
    vm.path = NEVER


def _raise(vm: Machine, statement: ast.Raise) -> None:
    vm.throw(_last_name(statement.exc) if statement.exc else "Exception")
    # The real run got through, so a raise that seems certain is our own imprecision.
    vm.frame.raised = True
    if vm.path != vm.frame.entry and vm.frame.returns:
        vm.path = NEVER


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        node = node.func
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _decorated(vm: Machine, value: Value, decorators: list[ast.expr]) -> Value:
    for decorator in reversed(decorators):
        name = _last_name(decorator)
        if isinstance(value, Function) and name in _BINDINGS:
            value.binding = _BINDINGS[name]
        elif isinstance(value, Class) and name in ("dataclass", "define"):
            value.is_dataclass = True
        else:
            result = vm.call(expressions.evaluate(vm, decorator), [value], {})
            # A decorator that we cannot follow most likely leaves the behaviour as it is.
            if isinstance(result, Function | Class) or name == "contextmanager":
                value = result
    return value


def _function(vm: Machine, statement: ast.FunctionDef) -> None:
    if not any(_last_name(decorator) in ("setter", "deleter", "overload") for decorator in statement.decorator_list):
        function = expressions.make_function(vm, statement, statement.name)
        vm.bind_name(statement.name, _decorated(vm, function, statement.decorator_list))


def _class(vm: Machine, statement: ast.ClassDef) -> None:
    if copied := vm.copied_class(statement):
        vm.bind_name(statement.name, copied)
        return
    frame, outer = vm.frame, vm.frame.scope
    bases = Lazy(partial(calls.evaluate_later, vm, ast.Tuple(statement.bases), outer, frame.module))
    cls = Class(statement.name, {}, bases, frame.module, statement)
    frame.scope, enclosing = Scope(cls.members, outer, vm.path), frame.defining
    frame.defining = cls
    try:
        run_block(vm, statement.body)
    finally:
        frame.scope, frame.defining = outer, enclosing
    if not statement.bases:
        bases.value = Seq([])
    vm.bind_name(statement.name, _decorated(vm, cls, statement.decorator_list))


def _declare(vm: Machine, statement: ast.Global | ast.Nonlocal) -> None:
    scope = vm.frame.scope
    scope.outer_names = scope.outer_names or {}
    for name in statement.names:
        outer = scope.parent if isinstance(statement, ast.Nonlocal) else None
        while outer is not None and name not in outer.names:
            outer = outer.parent
        scope.outer_names[name] = outer or vm.frame.module.scope


def _delete(vm: Machine, statement: ast.Delete) -> None:
    for target in statement.targets:
        if isinstance(target, ast.Subscript):
            holder = expressions.evaluate(vm, target.value)
            containers.delete_item(vm, holder, expressions.evaluate(vm, target.slice))
        elif isinstance(target, ast.Name):
            assign(vm, target, Unknown(target.id))


_HANDLERS: Final[dict[type, Callable[[Machine, Any], None]]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.Expr: _expression,
    ast.If: _if,
    ast.Match: matching.run_match,
    ast.For: loops.run_for,
    ast.While: loops.run_while,
    ast.Break: lambda vm, statement: loops.run_break(vm),
    ast.Continue: lambda vm, statement: loops.run_continue(vm),
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Try: handlers.run_try,
    ast.With: managers.run_with,
    ast.FunctionDef: _function,
    ast.ClassDef: _class,
    ast.Import: imports.run_import,
    ast.ImportFrom: imports.run_import_from,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
    ast.Delete: _delete,
}
