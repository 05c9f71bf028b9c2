"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Final

from bot import limits
from bot.engine import calls, containers, generators, imports, loops, objects, operators, strings
from bot.engine.machine import Machine
from bot.engine.natives import BUILTINS
from bot.engine.values import (
    MORE_ARGUMENTS,
    MORE_KEYWORDS,
    NONE,
    Args,
    Bound,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Foreign,
    Function,
    Instance,
    Keywords,
    Lazy,
    Native,
    Scope,
    Seq,
    Slice,
    Unknown,
    Value,
)


def evaluate(vm: Machine, node: ast.expr) -> Value:
    return _HANDLERS[type(node)](vm, node)


def lookup(vm: Machine, name: str) -> Value:
    frame = vm.frame
    scope: Scope | None = frame.scope
    while scope is not None:
        value = scope.names.get(name)
        if value is not None:
            if type(value) is Choice:
                return vm.narrow(value) or Unknown(name)
            return (value.value or value.force()) if type(value) is Lazy else value
        scope = scope.parent
    found = BUILTINS.get(name) or imports.undefined(vm, frame.module, name)
    frame.module.scope.names[name] = found
    return found


def _name(vm: Machine, node: ast.Name) -> Value:
    frame = vm.frame
    value = frame.scope.names.get(node.id)
    if value is None or type(value) is Choice or type(value) is Lazy:
        value = lookup(vm, node.id)
    if frame.fixed_site is not None:
        return value
    if isinstance(value, _MAY_HOLD_FOREIGN) or (type(value) is Unknown and (value.source or value.foreign)):
        vm.note_load(node, value)
    return value


def _attribute(vm: Machine, node: ast.Attribute) -> Value:
    holder = _HANDLERS[type(node.value)](vm, node.value)
    frame = vm.frame
    frame.node = node
    value = holder.members.get(node.attr) if type(holder) is Instance else None
    if value is None or type(value) is Choice:
        value = objects.get_attribute(vm, holder, node.attr)
    if frame.fixed_site is not None:
        return value
    if isinstance(value, _MAY_HOLD_FOREIGN) or (type(value) is Unknown and (value.source or value.foreign)):
        vm.note_load(node, value)
    return value


def _constant(vm: Machine, node: ast.Constant) -> Value:
    if node.value is True and vm.frame.fixed_site is None:
        vm.frame.node = node
        return Const(True, site=vm.site())
    return Const(node.value)


def _spliced(vm: Machine, nodes: list[ast.expr]) -> tuple[list[Value], bool]:
    items: list[Value] = []
    exact = True
    for node in nodes:
        if type(node) is ast.Starred:
            sequence = containers.as_sequence(vm, evaluate(vm, node.value))
            room = max(limits.ITEMS - len(items), 0)
            items += sequence.items[:room]
            exact &= sequence.exact and len(sequence.items) <= room
        else:
            items.append(_HANDLERS[type(node)](vm, node))
    return items, exact


def _call(vm: Machine, node: ast.Call) -> Value:
    func, receiver = node.func, None
    if type(func) is ast.Attribute:
        receiver = _HANDLERS[type(func.value)](vm, func.value)
        if type(receiver) is not Choice:
            callee = objects.get_attribute(vm, receiver, func.attr)
    else:
        callee = _HANDLERS[type(func)](vm, func)
    args, exact = _spliced(vm, node.args) if node.args else ([], True)
    keywords = _keywords(vm, node.keywords) if node.keywords else {}
    if not exact:
        keywords[MORE_ARGUMENTS] = NONE
    vm.frame.node = node
    vm.steps += 1
    vm.record.calls.add(node)
    if type(receiver) is Choice and isinstance(func, ast.Attribute):
        result = vm.spread(receiver, partial(_call_on, vm, node, func.attr, args, keywords))
    else:
        vm.record.callees.append((node, callee))
        result = calls.call(vm, callee, args, keywords)
    if receiver is not None and isinstance(func, ast.Attribute) and func.attr[-1] == "_":
        rebind(vm, func.value, receiver, result)
    return result


def _call_on(vm: Machine, node: ast.Call, name: str, args: Args, keywords: Keywords, receiver: Value) -> Value:
    callee = objects.get_attribute(vm, receiver, name)
    vm.record.callees.append((node, callee))
    return calls.call(vm, callee, list(args), dict(keywords))


def _keywords(vm: Machine, nodes: list[ast.keyword]) -> Keywords:
    keywords: Keywords = {}
    for keyword in nodes:
        value = evaluate(vm, keyword.value)
        if keyword.arg is not None:
            keywords[keyword.arg] = value
            continue
        mapping = containers.as_mapping(vm.likeliest(value))
        if mapping is not None:
            keywords.update((key, item) for key, item in containers.entries(vm, mapping) if isinstance(key, str))
        if mapping is None or not mapping.exact:
            keywords[MORE_KEYWORDS] = NONE
    return keywords


def _subscript(vm: Machine, node: ast.Subscript) -> Value:
    holder, key = evaluate(vm, node.value), evaluate(vm, node.slice)
    vm.frame.node = node
    item = containers.get_item(vm, holder, key)
    if type(item) in _CALLABLE and type(node.slice) is not ast.Constant and not _is_counter(key):
        vm.record.picks.append((item, holder))
    return item


def _is_counter(key: Value) -> bool:
    return type(key) is Const and type(key.value) is int and not key.doubt


def _slice(vm: Machine, node: ast.Slice) -> Value:
    return Slice(*(NONE if part is None else evaluate(vm, part) for part in (node.lower, node.upper, node.step)))


def _binary(vm: Machine, node: ast.BinOp) -> Value:
    left, right = evaluate(vm, node.left), evaluate(vm, node.right)
    vm.frame.node = node
    return operators.binary(vm, node.op, left, right)


def _unary(vm: Machine, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return vm.boolean(operators.condition(vm, node))
    operand = evaluate(vm, node.operand)
    vm.frame.node = node
    return vm.spread(operand, lambda one: operators.unary(vm, node.op, one))


def _compare(vm: Machine, node: ast.Compare) -> Value:
    if len(node.ops) > 1:
        return vm.boolean(operators.condition(vm, node))
    left, right = evaluate(vm, node.left), evaluate(vm, node.comparators[0])
    vm.frame.node = node
    return operators.comparison(vm, node.ops[0], left, right)


def _boolean(vm: Machine, node: ast.BoolOp, position: int = 0) -> Value:
    value = evaluate(vm, node.values[position])
    if position == len(node.values) - 1:
        return value
    holds = operators.truth(vm, value)
    goes_on = holds if isinstance(node.op, ast.And) else vm.guards.negate(holds)
    return vm.branch(goes_on, lambda: _boolean(vm, node, position + 1), lambda: value)


def _conditional(vm: Machine, node: ast.IfExp) -> Value:
    return vm.branch(
        operators.condition(vm, node.test), lambda: evaluate(vm, node.body), lambda: evaluate(vm, node.orelse)
    )


def _sequence(kind: str) -> Callable[[Machine, ast.List], Value]:
    def build(vm: Machine, node: ast.List) -> Value:
        items, exact = _spliced(vm, node.elts)
        return Seq(items, kind, exact, vm.path, len(vm.loops))

    return build


def _dict(vm: Machine, node: ast.Dict) -> Value:
    result = vm.new_dict()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(vm, result, evaluate(vm, value))
        else:
            containers.set_item(vm, result, evaluate(vm, key), evaluate(vm, value))
    return result


def _comprehension(vm: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
    sequence, mapping = Seq([], "list", True, vm.path, len(vm.loops)), Dict({}, birth=vm.path)

    def emit() -> None:
        if isinstance(node, ast.DictComp):
            containers.set_item(vm, mapping, evaluate(vm, node.key), evaluate(vm, node.value))
        else:
            containers.append(vm, sequence, evaluate(vm, node.elt))

    frame, outer = vm.frame, vm.frame.scope
    frame.scope = Scope({}, outer, vm.path)
    try:
        loops.comprehend(vm, node.generators, node.value if isinstance(node, ast.DictComp) else node.elt, emit)
    finally:
        frame.scope = outer
    return mapping if isinstance(node, ast.DictComp) else sequence


def make_function(vm: Machine, node: ast.FunctionDef | ast.Lambda, name: str) -> Function:
    frame, owner = vm.frame, vm.frame.defining
    if owner is None:
        return Function(node, name, frame.scope, frame.module, frame.function.owner if frame.function else None)
    return Function(node, f"{owner.name}.{name}", frame.scope.parent or frame.scope, frame.module, owner, frame.scope)


def _named(vm: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(vm, node.value)
    vm.assign(node.target, value)
    return value


def _yield(vm: Machine, node: ast.Yield) -> Value:
    generators.emit(vm, NONE if node.value is None else evaluate(vm, node.value))
    return Unknown()


def _yield_from(vm: Machine, node: ast.YieldFrom) -> Value:
    loops.each(vm, node, evaluate(vm, node.value), partial(generators.emit, vm))
    return Unknown()


def _generator(vm: Machine, node: ast.GeneratorExp) -> Value:
    """One that is stored or returned runs later. Any other is consumed where it stands."""
    if getattr(vm.frame.statement, "value", None) is not node:
        return _comprehension(vm, node)
    frame = replace(vm.frame, scope=Scope({}, vm.frame.scope, vm.path))

    def run() -> None:
        vm.frame = frame
        loops.comprehend(vm, node.generators, node.elt, lambda: generators.emit(vm, evaluate(vm, node.elt)))

    return generators.start(vm, run)


def rebind(vm: Machine, source: ast.expr, old: Value, new: Value) -> None:
    """Give the name that a write went through the write's result, so that only other aliases observe it."""
    if isinstance(source, ast.Name | ast.Attribute) and vm.is_same_object(old, new):
        if isinstance(source, ast.Attribute):
            holder = evaluate(vm, source.value)
            if not isinstance(holder, Instance) or source.attr in holder.members:  # a property stores nothing
                objects.store_attribute(vm, holder, source.attr, new)
        elif source.id in vm.frame.scope.names:
            vm.bind_name(source.id, new)


def _formatted(vm: Machine, node: ast.JoinedStr) -> Value:
    parts: Args = []
    for part in node.values:
        value = evaluate(vm, part.value if isinstance(part, ast.FormattedValue) else part)
        if isinstance(part, ast.FormattedValue) and part.format_spec:
            evaluate(vm, part.format_spec)
            value = Unknown()
        parts.append(value)
    return strings.concatenate(vm, parts)


def _unmodelled(vm: Machine, node: ast.expr) -> Value:
    """Syntax without a handler, such as a t-string: what its parts do still happens."""
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.expr):
            evaluate(vm, part)
    return Unknown()


_CALLABLE: Final = frozenset({Function, Native, Bound, Class, Instance, Choice, External})
_MAY_HOLD_FOREIGN: Final = (Foreign, Choice, Seq)
# The hottest callers index this themselves, which saves a call for every node.
_HANDLERS: Final[dict[type, Callable[[Machine, Any], Value]]] = {
    **dict.fromkeys(ast.expr.__subclasses__(), _unmodelled),
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Constant: _constant,
    ast.Call: _call,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.List: _sequence("list"),
    ast.Tuple: _sequence("tuple"),
    ast.Set: _sequence("set"),
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _generator,
    ast.DictComp: _comprehension,
    ast.Lambda: lambda vm, node: make_function(vm, node, "<lambda>"),
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield_from,
    ast.Await: lambda vm, node: evaluate(vm, node.value),
    ast.JoinedStr: _formatted,
}
