"""Built-in functions, and the few of the standard library that carry objects or names."""

from __future__ import annotations

import ast
import math
import posixpath
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from bot.engine import containers, operators, strings
from bot.engine.guards import NEVER
from bot.engine.machine import Machine
from bot.engine.natives import BUILTINS, argument, builtin
from bot.engine.values import (
    NONE,
    Args,
    Bound,
    Const,
    Dict,
    Foreign,
    Instance,
    Keywords,
    Native,
    Seq,
    Slice,
    Unknown,
    Value,
    constant,
    number,
)

_FOLDED: Final[dict[str, Callable[..., Any]]] = {
    "int": int,
    "float": float,
    "str": str,
    "round": round,
    "abs": abs,
    "min": min,
    "max": max,
    **{f"{module}.{name}": getattr(math, name) for module in ("math", "numpy") for name in ("ceil", "floor", "sqrt")},
    **{f"{module}.log2": math.log2 for module in ("math", "numpy")},
    **{f"os.path.{name}": getattr(posixpath, name) for name in ("basename", "dirname", "splitext")},
    "os.path.abspath": str,
    "os.path.realpath": str,
    "pathlib.Path": str,
}


def _fold(name: str, vm: Machine, args: Args, keywords: Keywords) -> Value:
    if name in ("min", "max") and len(args) == 1 and isinstance(args[0], Seq) and args[0].exact:
        args = containers.present(vm, args[0]) * 2
    if foreign := [arg for arg in args if operators.is_foreign(vm, arg)]:
        if name == "abs":
            return vm.operate("abs", args)
        if name in ("min", "max"):  # Python's own gives back one of its arguments
            return vm.branch(vm.undecided(vm.tick()), lambda: foreign[0], lambda: args[-1])
        vm.observe(args)
    plain = [vm.likeliest(arg) for arg in args]
    if keywords or not all(isinstance(arg, Const) for arg in plain):
        return args[0] if name == "str" and args and getattr(args[0], "plain", False) else number()
    try:
        return strings.derived(_FOLDED[name](*map(constant, plain[: 1 if name == "round" else None])), plain)
    except (ArithmeticError, TypeError, ValueError):
        return number()


BUILTINS.update({name: Native(partial(_fold, name), name) for name in _FOLDED})


@builtin("os.path.join")
def _join_path(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return strings.concatenate(vm, [part for arg in args for part in (Const("/"), arg)][1:])


@builtin("bool")
def _bool(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return vm.boolean(operators.truth(vm, argument(args, keywords, 0)))


@builtin("print object sys.exit exit quit")
def _nothing(vm: Machine, args: Args, keywords: Keywords) -> Value:
    vm.observe(args)
    return Unknown(plain=True)


def _operator(op: ast.operator, in_place: bool, vm: Machine, args: Args, keywords: Keywords) -> Value:
    return (operators.augmented if in_place else operators.binary)(
        vm, op, argument(args, keywords, 0), argument(args, keywords, 1)
    )


for _name, _op in {"add": ast.Add(), "sub": ast.Sub(), "mul": ast.Mult(), "truediv": ast.Div()}.items():
    builtin(f"operator.{_name}")(partial(_operator, _op, False))
    builtin(f"operator.i{_name}")(partial(_operator, _op, True))


@builtin("slice")
def _slice(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Slice(*([NONE, *args, NONE] if len(args) == 1 else [*args, NONE, NONE, NONE][:3]))


def _quantify(wanted: bool, vm: Machine, args: Args, keywords: Keywords) -> Value:
    """`any` looks for a true item, and `all` for a false one."""
    source, guards = containers.as_sequence(vm, argument(args, keywords, 0)), vm.guards
    found = NEVER if source.exact else vm.undecided(vm.tick())
    for item in containers.present(vm, source):
        holds = operators.truth(vm, item)
        found = vm.simple(guards.either(found, holds if wanted else guards.negate(holds)))
    return vm.boolean(found if wanted else guards.negate(found))


builtin("any")(partial(_quantify, True))
builtin("all")(partial(_quantify, False))


@builtin("len")
def _len(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def of(value: Value) -> Value:
        value = (value.contents or value) if isinstance(value, Instance) else value
        if isinstance(value, Seq | Dict):
            return containers.length(vm, containers.as_sequence(vm, value))
        if isinstance(value, Foreign):
            return vm.foreign_length(value)
        if isinstance(text := constant(value), str):
            return Const(len(text))
        return vm.stand_ins.setdefault(("len", value), number())

    return vm.spread(argument(args, keywords, 0), of)


@builtin("dict collections.OrderedDict argparse.Namespace types.SimpleNamespace easydict.EasyDict munch.Munch")
def _dict(vm: Machine, args: Args, keywords: Keywords) -> Value:
    result = vm.new_dict()
    for source in (*args[:1], containers.from_keywords(vm, keywords)):
        containers.update(vm, result, source)
    return result


@builtin("collections.defaultdict")
def _defaultdict(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Dict({}, birth=vm.path, factory=args[0] if args else None)


@builtin("collections.namedtuple")
def _namedtuple(vm: Machine, args: Args, keywords: Keywords) -> Value:
    names = containers.as_key(argument(args, keywords, 1, "field_names"))
    fields = names.replace(",", " ").split() if isinstance(names, str) else names if isinstance(names, tuple) else ()

    def make(vm: Machine, args: Args, keywords: Keywords) -> Value:
        return Seq(
            [argument(args, keywords, at, name) for at, name in enumerate(fields)], "tuple", fields=tuple(fields)
        )

    return Native(make)


@builtin("dataclasses.field")
def _field(vm: Machine, args: Args, keywords: Keywords) -> Value:
    factory = keywords.get("default_factory")
    return vm.call(factory, [], {}) if factory else keywords.get("default") or Unknown()


@builtin("functools.partial")
def _partial(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Bound(argument(args, keywords, 0), args[1:], keywords)


@builtin("open io.open codecs.open")
def _open(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Unknown(plain=True, members={"path": argument(args, keywords, 0, "file")})
