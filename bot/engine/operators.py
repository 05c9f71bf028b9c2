"""Arithmetic, comparison and truth."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any, Final

from bot import limits
from bot.engine import containers, costs, registries, strings
from bot.engine.classes import class_member, own_method
from bot.engine.guards import ALWAYS, NEVER, Guard
from bot.engine.machine import Machine
from bot.engine.values import (
    Choice,
    Const,
    Dict,
    External,
    Foreign,
    Instance,
    Maybe,
    Seq,
    Unknown,
    Value,
    integer,
    number,
)

_Fold = Callable[[Any, Any], Any]
_BINARY: Final[dict[type, tuple[str, str, _Fold | None]]] = {  # the plug-in's name, Python's, and how to fold constants
    ast.Add: ("add", "add", operator.add),
    ast.Sub: ("sub", "sub", operator.sub),
    ast.Mult: ("mul", "mul", operator.mul),
    ast.Div: ("div", "truediv", operator.truediv),
    ast.FloorDiv: ("floor_divide", "floordiv", operator.floordiv),
    ast.Mod: ("remainder", "mod", operator.mod),
    ast.Pow: ("pow", "pow", lambda a, b: a**b if abs(b) <= 64 else None),
    ast.MatMult: ("matmul", "matmul", None),
    ast.BitAnd: ("bitwise_and", "and", operator.and_),
    ast.BitOr: ("bitwise_or", "or", operator.or_),
    ast.BitXor: ("bitwise_xor", "xor", operator.xor),
    ast.LShift: ("mul", "lshift", lambda a, b: a << b if b <= 64 else None),
    ast.RShift: ("floor_divide", "rshift", operator.rshift),
}
_ORDER: Final[dict[type, tuple[str, _Fold]]] = {
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
}
_NEGATED: Final[dict[type, ast.cmpop]] = {ast.NotEq: ast.Eq(), ast.IsNot: ast.Is(), ast.NotIn: ast.In()}
_MODES: Final = frozenset({"train", "test", "eval", "val", "cpu", "gpu", "cuda", "none", "all"})  # too usual in prose


def is_foreign(vm: Machine, value: Value) -> bool:
    if type(value) is Choice:
        return any(is_foreign(vm, option) for _, option in vm.options(value))
    return isinstance(value, Foreign) or (type(value) is Unknown and (value.source is not None or value.is_foreign))


def binary(vm: Machine, op: ast.operator, left: Value, right: Value) -> Value:
    name, dunder, fold = _BINARY[type(op)]
    if type(left) is Const and type(right) is Const:
        return _folded(vm, op, fold, left, right)
    if isinstance(left, Instance) and class_member(left.cls, f"__{dunder}__") is not None:
        return vm.call_method(left, f"__{dunder}__", [right])
    if isinstance(left, Const) and isinstance(left.value, str) and isinstance(op, ast.Mod):
        return strings.interpolate(vm, left.value, right)
    if isinstance(left, Seq) or isinstance(right, Seq) or isinstance(left, Instance):
        return _on_sequences(vm, op, left, right)
    if is_foreign(vm, left) or is_foreign(vm, right):
        return vm.operate(name, [left, right])
    if isinstance(left, Choice):
        return vm.spread(left, lambda one: binary(vm, op, one, right))
    if isinstance(right, Choice):
        return vm.spread(right, lambda one: binary(vm, op, left, one))
    if isinstance(op, ast.Add) and any(_is_text(side) for side in (left, right)):
        return strings.concatenate(vm, [left, right])
    # The same sum of the same unknowns is one value, so that `layers[i - 1]` is one layer.
    key = (name, containers.as_key(left), containers.as_key(right))
    return vm.stand_ins.setdefault(key, Unknown(plain=all(getattr(side, "plain", True) for side in (left, right))))


def _is_text(value: Value) -> bool:
    return isinstance(value.value, str) if isinstance(value, Const) else getattr(value, "pattern", None) is not None


def _folded(vm: Machine, op: ast.operator, fold: _Fold | None, left: Const, right: Const) -> Value:
    if isinstance(left.value, str):
        if isinstance(op, ast.Mod):
            return strings.interpolate(vm, left.value, right)
        return strings.concatenate(vm, [left, right]) if isinstance(op, ast.Add) else number()
    if fold is None or not isinstance(left.value, int | float) or not isinstance(right.value, int | float):
        return Unknown()
    try:
        result = fold(left.value, right.value)
        return strings.derived(result, [left, right]) if result is not None and abs(result) < 1e18 else number()
    except (ArithmeticError, TypeError, ValueError):
        return number()


def _on_sequences(vm: Machine, op: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Add):
        first, second = containers.as_sequence(vm, left), containers.as_sequence(vm, right)
        items = (first.items + second.items)[: limits.ITEMS]
        return Seq(items, first.kind, first.exact and second.exact, vm.path, len(vm.loops))
    sequence, times = (left, integer(right)) if isinstance(left, Seq) else (right, integer(left))
    if not isinstance(op, ast.Mult) or not isinstance(sequence, Seq):
        return Unknown()
    is_exact = times is not None and times * max(len(sequence.items), 1) <= 256
    items = sequence.items * (max(times, 0) if is_exact and times is not None else 2)
    return Seq(items[: limits.ITEMS], sequence.kind, sequence.exact and is_exact, vm.path, len(vm.loops))


def augmented(vm: Machine, op: ast.operator, target: Value, operand: Value) -> Value:
    if isinstance(target, Choice):
        return vm.spread(target, lambda one: augmented(vm, op, one, operand))
    vm.note_target(target)
    if isinstance(target, Instance) and (method := own_method(target.cls, f"__i{_BINARY[type(op)][1]}__")):
        return vm.call(method, [target, operand], {})
    contents = target.contents if isinstance(target, Instance) else target
    if isinstance(contents, Seq) and contents.kind == "list" and isinstance(op, ast.Add):
        containers.extend(vm, contents, operand)
        return target
    if is_foreign(vm, target) and not isinstance(op, ast.MatMult) and not isinstance(operand, Seq):
        return vm.operate(_BINARY[type(op)][0] + "_", [target, operand])
    return counted(vm, binary(vm, op, target, operand))


def counted(vm: Machine, result: Value) -> Value:
    if isinstance(result, Const) and type(result.value) is int and any(loop.approximate for loop, _ in vm.loops):
        return Const(result.value, costs.DATA)  # a counter runs on past the iterations that we sample
    return result


def unary(vm: Machine, op: ast.unaryop, operand: Value) -> Value:
    if isinstance(op, ast.UAdd):
        return operand
    if is_foreign(vm, operand):
        return vm.operate("neg" if isinstance(op, ast.USub) else "bitwise_not", [operand])
    if isinstance(operand, Const) and isinstance(operand.value, int | float) and isinstance(op, ast.USub):
        return Const(-operand.value, operand.doubt)
    return Unknown(plain=getattr(operand, "plain", False))


def _decide(vm: Machine, subject: Const, question: Hashable, test: Callable[[Any], bool], named: bool = False) -> Guard:
    """The outcome of a test on a constant that a config or the command line may change."""

    def outcome(value: Any) -> bool:
        try:
            return bool(test(value))
        except TypeError:
            return False

    holds = outcome(subject.value)
    if not subject.doubt:
        return ALWAYS if holds else NEVER
    is_shipped = any(outcome(other) != holds for other in subject.others)
    cost = costs.LIKELY if named and not holds else costs.SHIPPED if is_shipped else subject.doubt
    return vm.presumed((subject, question), holds, min(subject.doubt, cost))


def truth(vm: Machine, value: Value) -> Guard:
    if type(value) is Const:
        if not value.doubt:
            return ALWAYS if value.value else NEVER
        return _decide(vm, value, "truth", bool)
    if isinstance(value, Choice):
        return vm.where(value, lambda one: truth(vm, one))
    if isinstance(value, Instance) and value.contents is not None:
        value = value.contents
    if isinstance(value, Seq):
        total = NEVER if value.exact or value.items else vm.undecided(value)
        for item in value.items:
            total = vm.guards.either(total, item.guard if isinstance(item, Maybe) else ALWAYS)
            total = vm.simple(total)
        return total
    if isinstance(value, Dict):
        return ALWAYS if value.items else NEVER if value.exact else vm.undecided(value)
    return vm.undecided(value) if isinstance(value, Unknown | Foreign | External) else ALWAYS


def comparison(vm: Machine, op: ast.cmpop, left: Value, right: Value) -> Value:
    if type(op) in _ORDER:
        if is_foreign(vm, left) or is_foreign(vm, right):
            return vm.operate(_ORDER[type(op)][0], [left, right])
        if isinstance(left, Unknown) and not left.plain and not _is_text(right):
            return vm.stand_ins.setdefault(
                (_ORDER[type(op)][0], left, containers.as_key(right)), Unknown()
            )  # perhaps a mask
    return vm.boolean(compare(vm, op, left, right))


def compare(vm: Machine, op: ast.cmpop, left: Value, right: Value) -> Guard:
    if type(op) in _NEGATED:
        return vm.guards.negate(compare(vm, _NEGATED[type(op)], left, right))
    if isinstance(left, Choice):
        return vm.where(left, lambda one: compare(vm, op, one, right))
    if isinstance(right, Choice):
        return vm.where(right, lambda one: compare(vm, op, left, one))
    if isinstance(op, ast.In):
        return contains(vm, right, left)
    name, test = _ORDER.get(type(op), ("eq", _is_same))
    if isinstance(left, Const) and isinstance(right, Const):
        if right.doubt and not left.doubt and name == "eq":
            left, right = right, left
        return _compare_constants(vm, name, test, left, right)
    if name == "eq" and (answer := _equality(vm, left, right, is_identity=isinstance(op, ast.Is))) is not None:
        return answer
    return vm.undecided((name, containers.as_key(left), containers.as_key(right)))


def _is_same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and a == b


def _compare_constants(vm: Machine, name: str, test: _Fold, left: Const, right: Const) -> Guard:
    other = right.value
    if left.doubt == costs.DATA and not left.others and left.value in (0, 1) and _is_same(other, 0) and name == "eq":
        # `if i == 0` starts an accumulation, and the sampled iterations include the first.
        return ALWAYS if left.value == 0 else NEVER
    subject = left if left.doubt or not right.doubt else Const(left.value, right.doubt)
    # What the reporter states outright is not put in doubt by a word elsewhere in their text.
    is_open = isinstance(other, str) and subject.doubt > costs.SHIPPED
    if is_open and name == "eq" and subject.value == other and _names_a_later_arm(vm):
        return vm.presumed((subject, (name, other)), True, costs.LIKELY / 2)
    return _decide(vm, subject, (name, other), lambda value: test(value, other), is_open and vm.is_mentioned(other))


def _names_a_later_arm(vm: Machine) -> bool:
    """Whether the report uses a value that an `elif` of the running `if` tests for."""
    arm = vm.frame.statement
    while isinstance(arm, ast.If) and arm.orelse and isinstance(arm := arm.orelse[0], ast.If):
        words = (part.value for part in ast.walk(arm.test) if isinstance(part, ast.Constant))
        if any(isinstance(word, str) and word not in _MODES and vm.is_mentioned(word) for word in words):
            return True
    return False


def _equality(vm: Machine, left: Value, right: Value, is_identity: bool) -> Guard | None:
    if left is right:
        return ALWAYS
    for one, other in ((left, right), (right, left)):
        if isinstance(other, Const):
            if isinstance(one, Unknown):
                return _unknown_equals(vm, one, other)
            if not isinstance(one, Foreign | External) or other.value is None:
                return NEVER
    if isinstance(left, Seq) and isinstance(right, Seq) and not is_identity:
        keys = containers.as_key(left), containers.as_key(right)
        return int(keys[0] == keys[1]) if all(isinstance(key, tuple) for key in keys) else None
    return None if isinstance(left, _OPAQUE) or isinstance(right, _OPAQUE) else NEVER


_OPAQUE: Final = (Unknown, Foreign, External, Seq, Dict)


def contains(vm: Machine, holder: Value, item: Value) -> Guard:
    if isinstance(item, Choice):
        return vm.where(item, lambda one: contains(vm, holder, one))
    if isinstance(holder, Instance):
        holder = holder.contents or Dict(holder.members, exact=False)
    key = containers.as_key(item)
    if isinstance(holder, Dict):
        if key not in holder.items:
            registries.complete(vm, holder, item)
        if key in holder.items:
            return vm.presence(holder.items[key])
        if holder.exact and not isinstance(item, Unknown):
            return NEVER
    elif isinstance(holder, Seq) and not isinstance(item, Unknown | Foreign):
        members = [containers.as_key(vm.likeliest(member)) for member in containers.present(vm, holder)]
        if key in members or (holder.exact and not any(isinstance(member, Unknown) for member in members)):
            if not isinstance(item, Const):
                return int(key in members)
            named = any(isinstance(member, str) and vm.is_mentioned(member) for member in members)
            return _decide(vm, item, ("in", *members), members.__contains__, named)
    elif isinstance(holder, Const) and isinstance(item, Const):
        named = isinstance(item.value, str) and vm.is_mentioned(item.value)
        return _decide(vm, holder, ("has", key), lambda text: key in text, named)
    return vm.undecided(("in", holder, key))


def _unknown_equals(vm: Machine, unknown: Unknown, other: Const) -> Guard | None:
    if other.value is None and unknown.is_foreign and unknown.source:
        return NEVER
    if not isinstance(other.value, str):
        return None
    key = (unknown, "==", other.value)
    if key not in vm.conditions:
        is_named = vm.is_mentioned(other.value)
        unknown.guesses += not is_named
        if not is_named and unknown.guesses > limits.NAME_GUESSES and vm.tolerance < costs.SHIPPED:
            vm.pruned = True  # a long `elif` chain would build every model that the repository has
            return NEVER
        vm.conditions[key] = vm.guards.fresh(0.0 if is_named else costs.DATA, costs.SHIPPED if is_named else costs.DATA)
    return vm.conditions[key]


def condition(vm: Machine, node: ast.expr) -> Guard:
    """The guard under which an expression is true."""
    guards = vm.guards
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        return guards.negate(condition(vm, node.operand))
    if type(node) is ast.Compare:
        holds, left = ALWAYS, vm.evaluate(node.left)
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = vm.evaluate(comparator)
            holds, left = guards.both(holds, compare(vm, op, left, right)), right
        return holds
    if not isinstance(node, ast.BoolOp):
        return truth(vm, vm.evaluate(node))
    is_and, outer, undecided = isinstance(node.op, ast.And), vm.path, ALWAYS
    try:
        for operand in node.values:
            holds = condition(vm, operand)
            undecided = guards.both(undecided, holds if is_and else guards.negate(holds))
            vm.path = guards.both(outer, undecided)
            if not vm.path:
                undecided = NEVER
                break
    finally:
        vm.path = outer
    return undecided if is_and else guards.negate(undecided)
