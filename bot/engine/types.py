"""The built-ins that ask about types, attributes and names."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from bot.engine import containers, objects
from bot.engine.classes import linearise
from bot.engine.guards import ALWAYS, NEVER, Guard
from bot.engine.machine import Machine
from bot.engine.natives import BUILTINS, argument, builtin
from bot.engine.values import (
    NONE,
    Args,
    Bound,
    Class,
    Const,
    Dict,
    External,
    Foreign,
    Function,
    Instance,
    Keywords,
    Native,
    Seq,
    Super,
    Unknown,
    Value,
    constant,
    number,
)

_SCALAR_TYPES: Final[dict[str, type]] = {"int": int, "float": float, "str": str, "bool": bool}


_SEQUENCE_TYPES: Final = {"list": "list range", "tuple": "tuple", "set": "set", "Size": "tuple"}


@builtin("super")
def _super(vm: Machine, args: Args, keywords: Keywords) -> Value:
    frame = vm.frame
    after = args[0] if args and isinstance(args[0], Class) else frame.function and frame.function.owner
    receiver = args[1] if len(args) > 1 else frame.receiver
    return Super(after, receiver) if after and receiver else Unknown()


def _is_compared_with_dict(vm: Machine) -> bool:
    test = getattr(vm.frame.statement, "test", None)
    return isinstance(test, ast.Compare) and getattr(test.comparators[0], "id", "") == "dict"


_NONE_TYPE: Final = Native(lambda vm, args, keywords: NONE, "NoneType")


@builtin("type")
def _type(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def of(value: Value) -> Value:
        if isinstance(value, Instance):
            return value.cls
        if isinstance(value, Const) and value.value is None:
            return _NONE_TYPE
        if isinstance(value, Unknown) and value.plain and value.is_named and _is_compared_with_dict(vm):
            return BUILTINS["str"]  # an option without a default; a walk over nested settings would never end on it
        name = "dict" if isinstance(value, Dict) else value.kind if isinstance(value, Seq) else ""
        return BUILTINS.get(type(value.value).__name__ if isinstance(value, Const) else name) or Unknown()

    return vm.spread(argument(args, keywords, 0), of)


def _is_instance(vm: Machine, value: Value, kind: Value) -> Guard:
    if isinstance(kind, Seq):
        total = NEVER
        for item in kind.items:
            total = vm.guards.either(total, _is_instance(vm, value, item))
        return total
    name = getattr(kind, "name", "").rpartition(".")[2]
    if isinstance(value, Unknown | External) or isinstance(kind, Unknown):
        if isinstance(value, Unknown) and value.is_foreign:
            return int(vm.is_foreign_instance(value.foreign, name))
        return vm.undecided(("isinstance", value, kind))
    if isinstance(value, Instance):
        is_subclass = kind in linearise(value.cls)
        is_container = vm.model_base not in value.cls.lineage or name not in ("list", "dict")
        return int(is_subclass or (not isinstance(kind, Class) and name in value.cls.lineage and is_container))
    if isinstance(value, Foreign):
        return int(vm.is_foreign_instance(value, name))
    if isinstance(value, Seq):
        return int(name in ("Sequence", "Iterable", "List") or value.kind in _SEQUENCE_TYPES.get(name, ""))
    if isinstance(value, Dict):
        return int(name.lower().endswith(("dict", "mapping", "node", "namespace", "config")))
    if isinstance(value, Const):
        return int(isinstance(value.value, int | float if name == "Number" else _SCALAR_TYPES.get(name, ())))
    return int(name == ("type" if isinstance(value, Class) else "Callable"))


def is_instance(vm: Machine, value: Value, kind: Value) -> Guard:
    return vm.where(value, lambda one: _is_instance(vm, one, vm.likeliest(kind)))


@builtin("isinstance")
def _isinstance(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return vm.boolean(is_instance(vm, argument(args, keywords, 0), argument(args, keywords, 1)))


@builtin("issubclass")
def _issubclass(vm: Machine, args: Args, keywords: Keywords) -> Value:
    cls, kind = argument(args, keywords, 0), argument(args, keywords, 1)
    is_known = isinstance(cls, Class) and isinstance(kind, Class)
    return Const(kind in linearise(cls)) if isinstance(cls, Class) and is_known else number()


@builtin("callable")
def _callable(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def test(value: Value) -> Guard:
        is_callable = isinstance(value, Function | Class | Native | Bound | Instance | External)
        return vm.undecided(("callable", value)) if isinstance(value, Unknown) else int(is_callable)

    return vm.boolean(vm.where(argument(args, keywords, 0), test))


def _has_attribute(vm: Machine, holder: Value, name: Value) -> Guard:
    text = constant(name)
    if isinstance(holder, Unknown) or not isinstance(text, str):
        return vm.undecided(("hasattr", holder, containers.as_key(name)))
    if isinstance(holder, Instance) and text in holder.members:
        return vm.presence(holder.members[text])
    if objects.find_attribute(vm, holder, text) is not None:
        return ALWAYS
    is_open = holder.cls.has_unseen_base if isinstance(holder, Instance) else not getattr(holder, "exact", True)
    return vm.undecided(("hasattr", holder, text)) if is_open else NEVER


@builtin("hasattr")
def _hasattr(vm: Machine, args: Args, keywords: Keywords) -> Value:
    name = vm.likeliest(argument(args, keywords, 1))
    return vm.boolean(vm.where(argument(args, keywords, 0), lambda holder: _has_attribute(vm, holder, name)))


@builtin("getattr")
def _getattr(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def read(holder: Value, name: Value) -> Value:
        exists = _has_attribute(vm, holder, name) if args[2:] else ALWAYS
        return vm.branch(exists, lambda: objects.computed_attribute(vm, holder, name), lambda: args[2])

    return vm.spread(
        argument(args, keywords, 0), lambda holder: vm.spread(argument(args, keywords, 1), partial(read, holder))
    )


@builtin("setattr")
def _setattr(vm: Machine, args: Args, keywords: Keywords) -> Value:
    name = containers.as_key(vm.likeliest(argument(args, keywords, 1)))
    objects.set_attribute(vm, argument(args, keywords, 0), name, argument(args, keywords, 2))
    return NONE


@builtin("vars")
def _vars(vm: Machine, args: Args, keywords: Keywords) -> Value:
    holder = argument(args, keywords, 0)
    return holder if isinstance(holder, Dict) else vm.get_attribute(holder, "__dict__")


@builtin("globals")
def _globals(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Dict(vm.frame.module.scope.names, exact=False, module=vm.frame.module)


@builtin("eval")
def _eval(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """Programs pick a class with `eval(name)`. The text is interpreted like any other source, never run."""
    text = vm.likeliest(argument(args, keywords, 0))
    if not isinstance(text, Const) or not isinstance(text.value, str):
        if isinstance(text, Unknown) and text.plain and _is_called(vm):
            return containers.get_item(vm, _globals(vm, [], {}), text)
        return text if isinstance(text, Class) else Unknown()
    try:
        expression = ast.parse(text.value.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return Unknown()
    outer = vm.frame.node
    for node in ast.walk(expression):
        ast.copy_location(node, outer)
    return vm.evaluate(expression)


def _is_called(vm: Machine) -> bool:
    """Whether what the running call returns is called in turn."""
    return any(getattr(part, "func", None) is vm.frame.node for part in ast.walk(vm.frame.statement))
