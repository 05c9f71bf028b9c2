"""Built-in functions, and the few of the standard library that carry tensors, modules or names."""

from __future__ import annotations

import ast
import math
import posixpath
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from bot.analysis import costs
from bot.analysis.autograd import functions, observers, tensors, unseen
from bot.analysis.guards import ALWAYS, NEVER, Guard
from bot.analysis.machine import Machine
from bot.analysis.natives import NATIVES, argument, native
from bot.analysis.python import calls, containers, loops, objects, operators, strings
from bot.analysis.values import (
    NONE,
    Args,
    Bound,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    Keywords,
    Maybe,
    Native,
    Seq,
    Slice,
    Super,
    Tensor,
    Unknown,
    Value,
    constant,
    integer,
    number,
)

_SCALAR_TYPES: Final[dict[str, type]] = {"int": int, "float": float, "str": str, "bool": bool}
_SEQUENCE_TYPES: Final = {"list": "list range", "tuple": "tuple", "set": "set", "Size": "tuple"}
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
    if tensor_args := [arg for arg in args if operators.is_tensor_like(vm, arg)]:
        if name == "abs":
            return functions.call_op(vm, "abs", args, {})
        if name in ("min", "max"):  # Python's own gives back one of its arguments
            return vm.branch(vm.undecided(vm.tick()), lambda: tensor_args[0], lambda: args[-1])
        observers.observe_all(vm, args)
    plain = [vm.likeliest(arg) for arg in args]
    if keywords or not all(isinstance(arg, Const) for arg in plain):
        return args[0] if name == "str" and args and getattr(args[0], "plain", False) else number()
    try:
        return strings.derived(_FOLDED[name](*map(constant, plain[: 1 if name == "round" else None])), plain)
    except (ArithmeticError, TypeError, ValueError):
        return number()


NATIVES.update({name: Native(partial(_fold, name), name) for name in _FOLDED})


@native("os.path.join")
def _join_path(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return strings.concatenate(vm, [part for arg in args for part in (Const("/"), arg)][1:])


@native("bool")
def _bool(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return vm.boolean(operators.truth(vm, argument(args, keywords, 0)))


@native("print object sys.exit exit quit")
def _nothing(vm: Machine, args: Args, keywords: Keywords) -> Value:
    observers.observe_all(vm, args)
    return Unknown(plain=True)


def _operator(op: ast.operator, in_place: bool, vm: Machine, args: Args, keywords: Keywords) -> Value:
    return (operators.augmented if in_place else operators.binary)(vm, op, args[0], argument(args, keywords, 1))


for _name, _op in {"add": ast.Add(), "sub": ast.Sub(), "mul": ast.Mult(), "truediv": ast.Div()}.items():
    native(f"operator.{_name}")(partial(_operator, _op, False))
    native(f"operator.i{_name}")(partial(_operator, _op, True))


@native("slice")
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


native("any")(partial(_quantify, True))
native("all")(partial(_quantify, False))


@native("len")
def _len(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def of(value: Value) -> Value:
        value = (value.contents or value) if isinstance(value, Instance) else value
        if isinstance(value, Seq | Dict):
            return containers.length(vm, containers.as_sequence(vm, value))
        if isinstance(value, Tensor):
            return tensors.size(vm, value, Const(0))
        if isinstance(text := constant(value), str):
            return Const(len(text))
        return vm.stand_ins.setdefault(("len", value), number())

    return vm.spread(argument(args, keywords, 0), of)


@native("range xrange tqdm.trange")
def _range(vm: Machine, args: Args, keywords: Keywords) -> Value:
    values = [vm.likeliest(arg) for arg in args[:3]]
    # A bound that is itself a sampled counter says little about the length.
    bounds = [
        None if getattr(value, "doubt", 0) == costs.DATA and len(args) == 1 else integer(value) for value in values
    ]
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1, 1, 1][:3]
    return loops.sample_range(start, stop, step)


@native("itertools.count")
def _count(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return loops.sample_range(integer(argument(args, keywords, 0, "start")) or 0, None, 1)


def _copy_as(kind: str, vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = containers.as_sequence(vm, args[0]) if args else Seq([])
    return Seq(list(source.items), kind, source.exact, vm.path, len(vm.loops))


for _name, _kind in {
    "list": "list",
    "tuple": "tuple",
    "set": "set",
    "sorted": "list",
    "collections.deque": "list",
}.items():
    NATIVES[_name] = Native(partial(_copy_as, _kind), _name)


@native("iter tqdm.tqdm tqdm.auto.tqdm tqdm.notebook.tqdm itertools.cycle itertools.islice intrinsic.first")
def _first_argument(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return argument(args, keywords, 0, "iterable")


@native("next")
def _next(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = argument(args, keywords, 0)
    items = containers.present(vm, source) if isinstance(source, Seq) else []
    return items[0] if items and not isinstance(items[0], Unknown) else Unknown()


@native("random.sample random.choices random.choice numpy.random.choice numpy.random.permutation")
def _pick(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """Only a pick among objects, such as clients or layers, is worth following."""
    source = vm.likeliest(argument(args, keywords, 0))
    items = containers.present(vm, source) if isinstance(source, Seq) else []
    if not items or not isinstance(vm.likeliest(items[0]), Instance):
        return number()
    is_single = (
        getattr(getattr(vm.frame.node, "func", None), "attr", "choice") == "choice"
        and len(args) == 1
        and "size" not in keywords
    )
    return items[0] if is_single else Seq(items[:2], exact=False)


@native("reversed")
def _reversed(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = containers.as_sequence(vm, argument(args, keywords, 0))
    return Seq(source.items[::-1], source.kind, source.exact, vm.path)


@native("enumerate")
def _enumerate(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = containers.as_sequence(vm, argument(args, keywords, 0, "iterable"))
    start, doubt = integer(argument(args, keywords, 1, "start")) or 0, 0.0 if source.exact else costs.DATA
    pairs: list[Value] = []
    for item in source.items:
        if not isinstance(item, Maybe):
            pairs.append(Seq([Const(start + len(pairs), doubt), item], "tuple"))
        elif vm.guards.both(item.guard, vm.path):
            pairs.append(Maybe(item.guard, Seq([Const(start + len(pairs), doubt), item.value], "tuple")))
    return Seq(pairs, source.kind, source.exact, vm.path)


@native("zip itertools.zip_longest")
def _zip(vm: Machine, args: Args, keywords: Keywords) -> Value:
    sequences = [containers.as_sequence(vm, arg) for arg in args]
    columns = [containers.present(vm, sequence) for sequence in sequences]
    known = [len(column) for column, sequence in zip(columns, sequences, strict=True) if sequence.exact]
    count = min(known) if known else max(map(len, columns), default=0)
    rows: list[Value] = [
        Seq([c[at] if at < len(c) else unseen.another(vm, c[-1] if c else None) for c in columns], "tuple")
        for at in range(count)
    ]
    return Seq(rows, "list", bool(known) and calls.MORE_ARGUMENTS not in keywords, vm.path)


@native("map")
def _map(vm: Machine, args: Args, keywords: Keywords) -> Value:
    rows = containers.as_sequence(vm, _zip(vm, args[1:], {}))
    mapped = [calls.call(vm, args[0], containers.as_sequence(vm, row).items, {}) for row in rows.items]
    return Seq(mapped, "list", rows.exact, vm.path)


@native("filter")
def _filter(vm: Machine, args: Args, keywords: Keywords) -> Value:
    test, source = argument(args, keywords, 0), containers.as_sequence(vm, argument(args, keywords, 1))
    kept = Seq([], "list", source.exact, vm.path, len(vm.loops))
    for item in containers.present(vm, source):
        verdict = item if isinstance(test, Const) else calls.call(vm, test, [item], {})
        containers.append(vm, kept, Maybe(operators.truth(vm, verdict), item))
    return kept


@native("itertools.chain")
def _chain(vm: Machine, args: Args, keywords: Keywords) -> Value:
    joined = Seq([], "list", True, vm.path, len(vm.loops))
    for arg in args:
        containers.extend(vm, joined, arg)
    return joined


@native("itertools.chain.from_iterable")
def _flatten(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return _chain(vm, containers.present(vm, containers.as_sequence(vm, argument(args, keywords, 0))), {})


@native("sum")
def _sum(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source, total = containers.as_sequence(vm, argument(args, keywords, 0)), argument(args, keywords, 1, "", Const(0))
    for item in source.items:
        total = operators.binary(vm, ast.Add(), total, item.value if isinstance(item, Maybe) else item)
    return number() if isinstance(total, Const) and not source.exact else total


@native("functools.reduce reduce")
def _reduce(vm: Machine, args: Args, keywords: Keywords) -> Value:
    items = [*args[2:], *containers.present(vm, containers.as_sequence(vm, argument(args, keywords, 1)))]
    total = items[0] if items else Unknown()
    for item in items[1:]:
        total = calls.call(vm, args[0], [total, item], {})
    return total


@native("dict collections.OrderedDict argparse.Namespace types.SimpleNamespace easydict.EasyDict munch.Munch")
def _dict(vm: Machine, args: Args, keywords: Keywords) -> Value:
    result = vm.new_dict()
    for source in (*args[:1], containers.from_keywords(vm, keywords)):
        containers.update(vm, result, source)
    return result


@native("collections.defaultdict")
def _defaultdict(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Dict({}, birth=vm.path, factory=args[0] if args else None)


@native("collections.namedtuple")
def _namedtuple(vm: Machine, args: Args, keywords: Keywords) -> Value:
    names = containers.as_key(argument(args, keywords, 1, "field_names"))
    fields = names.replace(",", " ").split() if isinstance(names, str) else names if isinstance(names, tuple) else ()

    def make(vm: Machine, args: Args, keywords: Keywords) -> Value:
        return Seq(
            [argument(args, keywords, at, name) for at, name in enumerate(fields)], "tuple", fields=tuple(fields)
        )

    return Native(make)


@native("dataclasses.field")
def _field(vm: Machine, args: Args, keywords: Keywords) -> Value:
    factory = keywords.get("default_factory")
    return calls.call(vm, factory, [], {}) if factory else keywords.get("default") or Unknown()


@native("functools.partial")
def _partial(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return Bound(argument(args, keywords, 0), args[1:], keywords)


@native("super")
def _super(vm: Machine, args: Args, keywords: Keywords) -> Value:
    frame = vm.frame
    after = args[0] if args and isinstance(args[0], Class) else frame.function and frame.function.owner
    receiver = args[1] if len(args) > 1 else frame.receiver
    return Super(after, receiver) if after and receiver else Unknown()


def _is_compared_with_dict(vm: Machine) -> bool:
    test = getattr(vm.frame.statement, "test", None)
    return isinstance(test, ast.Compare) and getattr(test.comparators[0], "id", "") == "dict"


_NONE_TYPE: Final = Native(lambda vm, args, keywords: NONE, "NoneType")


@native("type")
def _type(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def of(value: Value) -> Value:
        if isinstance(value, Instance):
            return value.cls
        if isinstance(value, Const) and value.value is None:
            return _NONE_TYPE
        if isinstance(value, Unknown) and value.plain and value.is_named and _is_compared_with_dict(vm):
            return NATIVES["str"]  # an option without a default; a walk over nested settings would never end on it
        name = "dict" if isinstance(value, Dict) else value.kind if isinstance(value, Seq) else ""
        return NATIVES.get(type(value.value).__name__ if isinstance(value, Const) else name) or Unknown()

    return vm.spread(argument(args, keywords, 0), of)


def _is_instance(vm: Machine, value: Value, kind: Value) -> Guard:
    if isinstance(kind, Seq):
        total = NEVER
        for item in kind.items:
            total = vm.guards.either(total, _is_instance(vm, value, item))
        return total
    name = getattr(kind, "name", "").rpartition(".")[2]
    if isinstance(value, Unknown | External) or isinstance(kind, Unknown):
        is_tensor = isinstance(value, Unknown) and value.surely_tensor
        return int(name == "Tensor") if is_tensor else vm.undecided(("isinstance", value, kind))
    if isinstance(value, Instance):
        is_subclass = kind in objects.linearise(value.cls)
        is_container = "Module" not in value.cls.lineage or name not in ("list", "dict")
        return int(is_subclass or (not isinstance(kind, Class) and name in value.cls.lineage and is_container))
    if isinstance(value, Tensor):
        return int(name.endswith(("Tensor", "Variable")) or (name == "Parameter" and value.storage.role == "parameter"))
    if isinstance(value, Seq):
        return int(name in ("Sequence", "Iterable", "List") or value.kind in _SEQUENCE_TYPES.get(name, ""))
    if isinstance(value, Dict):
        return int(name.lower().endswith(("dict", "mapping", "node", "namespace", "config")))
    if isinstance(value, Const):
        return int(isinstance(value.value, int | float if name == "Number" else _SCALAR_TYPES.get(name, ())))
    return int(name == ("type" if isinstance(value, Class) else "Callable"))


@native("isinstance")
def _isinstance(vm: Machine, args: Args, keywords: Keywords) -> Value:
    kind = vm.likeliest(argument(args, keywords, 1))
    return vm.boolean(vm.where(argument(args, keywords, 0), lambda value: _is_instance(vm, value, kind)))


@native("torch.is_tensor")
def _is_tensor(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return _isinstance(vm, [argument(args, keywords, 0), External("torch.Tensor")], {})


@native("issubclass")
def _issubclass(vm: Machine, args: Args, keywords: Keywords) -> Value:
    cls, kind = argument(args, keywords, 0), argument(args, keywords, 1)
    is_known = isinstance(cls, Class) and isinstance(kind, Class)
    return Const(kind in objects.linearise(cls)) if isinstance(cls, Class) and is_known else number()


@native("callable")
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


@native("hasattr")
def _hasattr(vm: Machine, args: Args, keywords: Keywords) -> Value:
    name = vm.likeliest(argument(args, keywords, 1))
    return vm.boolean(vm.where(argument(args, keywords, 0), lambda holder: _has_attribute(vm, holder, name)))


@native("getattr")
def _getattr(vm: Machine, args: Args, keywords: Keywords) -> Value:
    def read(holder: Value, name: Value) -> Value:
        exists = _has_attribute(vm, holder, name) if args[2:] else ALWAYS
        return vm.branch(exists, lambda: objects.computed_attribute(vm, holder, name), lambda: args[2])

    return vm.spread(args[0], lambda holder: vm.spread(argument(args, keywords, 1), partial(read, holder)))


@native("setattr")
def _setattr(vm: Machine, args: Args, keywords: Keywords) -> Value:
    name = containers.as_key(vm.likeliest(argument(args, keywords, 1)))
    objects.set_attribute(vm, args[0], name, argument(args, keywords, 2))
    return NONE


@native("vars")
def _vars(vm: Machine, args: Args, keywords: Keywords) -> Value:
    holder = argument(args, keywords, 0)
    return holder if isinstance(holder, Dict) else objects.get_attribute(vm, holder, "__dict__")
