"""The methods of lists and dicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from bot.engine import containers, operators, unknowns
from bot.engine.machine import Machine
from bot.engine.natives import argument
from bot.engine.values import NONE, Args, Dict, Instance, Keywords, Native, Seq, Unknown, Value, integer, number

SEQUENCE: Final[dict[str, Native]] = {}
DICT: Final[dict[str, Native]] = {}
_OnSequence = Callable[[Machine, Seq, Args], Value | None]
_OnDict = Callable[[Machine, Dict, Args, Keywords], Value | None]


def _contents(receiver: Value) -> Value | None:
    return receiver.contents if isinstance(receiver, Instance) else receiver


def _sequence_method(names: str) -> Callable[[_OnSequence], _OnSequence]:
    def register(method: _OnSequence) -> _OnSequence:
        def run(vm: Machine, args: Args, keywords: Keywords) -> Value:
            receiver = _contents(args[0])
            return (method(vm, receiver, args[1:]) or args[0]) if isinstance(receiver, Seq) else Unknown()

        SEQUENCE.update(dict.fromkeys(names.split(), Native(run)))
        return method

    return register


def _dict_method(names: str) -> Callable[[_OnDict], _OnDict]:
    def register(method: _OnDict) -> _OnDict:
        def run(vm: Machine, args: Args, keywords: Keywords) -> Value:
            receiver = _contents(args[0])
            return (method(vm, receiver, args[1:], keywords) or NONE) if isinstance(receiver, Dict) else Unknown()

        DICT.update(dict.fromkeys(names.split(), Native(run)))
        return method

    return register


def of_builtin_type(builtin: Native, name: str) -> Value | None:
    """As in `dict.__getitem__(self, key)`."""
    return DICT.get(name) if builtin.name == "dict" else SEQUENCE.get(name) if builtin.name == "list" else None


@_sequence_method("append add")
def _append(vm: Machine, sequence: Seq, args: Args) -> None:
    containers.append(vm, sequence, argument(args, {}, 0))


@_sequence_method("extend update")
def _extend(vm: Machine, sequence: Seq, args: Args) -> None:
    containers.extend(vm, sequence, argument(args, {}, 0))


@_sequence_method("insert")
def _insert(vm: Machine, sequence: Seq, args: Args) -> None:
    count = len(sequence.items)
    containers.append(vm, sequence, argument(args, {}, 1))
    if len(sequence.items) > count:
        sequence.items.insert(integer(argument(args, {}, 0)) or 0, sequence.items.pop())


@_sequence_method("pop popleft")
def _pop(vm: Machine, sequence: Seq, args: Args) -> Value:
    index = args[0] if args else containers.as_value(-1)
    item = containers.get_item(vm, sequence, index)
    if len(sequence.items) > 1 or sequence.exact:
        del sequence.items[(at := integer(index) or 0) : at + 1 or None]
    return item


@_sequence_method("reverse")
def _reverse(vm: Machine, sequence: Seq, args: Args) -> None:
    sequence.items.reverse()


@_sequence_method("clear")
def _clear(vm: Machine, sequence: Seq, args: Args) -> None:
    sequence.items.clear()


@_sequence_method("copy")
def _copy(vm: Machine, sequence: Seq, args: Args) -> Value:
    return Seq(list(sequence.items), sequence.kind, sequence.exact, vm.path, len(vm.loops))


@_sequence_method("index")
def _index(vm: Machine, sequence: Seq, args: Args) -> Value:
    keys = [containers.as_key(item) for item in sequence.items]
    wanted = containers.as_key(argument(args, {}, 0))
    return containers.as_value(keys.index(wanted)) if wanted in keys else number()


@_sequence_method("__getitem__")
def _sequence_item(vm: Machine, sequence: Seq, args: Args) -> Value:
    return containers.get_item(vm, sequence, argument(args, {}, 0))


@_dict_method("__getitem__")
def _item(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> Value:
    return containers.get_item(vm, mapping, argument(args, {}, 0))


@_dict_method("__setitem__")
def _set_item(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> None:
    containers.set_item(vm, mapping, argument(args, {}, 0), argument(args, {}, 1))


@_dict_method("get")
def _get(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> Value:
    key, default = argument(args, {}, 0), argument(args, keywords, 1, "default", NONE)
    is_there = operators.contains(vm, mapping, key)
    return vm.branch(is_there, lambda: containers.get_item(vm, mapping, key), lambda: default)


@_dict_method("pop")
def _pop_item(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> Value | None:
    value = _get(vm, mapping, args, keywords) if args[1:] else _item(vm, mapping, args, keywords)
    if vm.path == mapping.birth:
        containers.delete_item(vm, mapping, argument(args, {}, 0))
    return value


@_dict_method("setdefault")
def _set_default(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> Value | None:
    if containers.as_key(argument(args, {}, 0)) not in mapping.items:
        containers.set_item(vm, mapping, argument(args, {}, 0), argument(args, {}, 1, default=NONE))
    return _item(vm, mapping, args, keywords)


@_dict_method("update __init__")
def _update(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> None:
    for source in (*args[:1], containers.from_keywords(vm, keywords)):
        containers.update(vm, mapping, source)


@_dict_method("copy")
def _copy_dict(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> Value:
    return Dict(dict(mapping.items), mapping.exact, vm.path)


@_dict_method("keys iterkeys")
def _keys(vm: Machine, mapping: Dict, args: Args, keywords: Keywords) -> Value:
    return containers.as_sequence(vm, mapping)


def _listing(vm: Machine, mapping: Dict, with_keys: bool) -> Value:
    items = [
        containers.optional(
            vm, mapping.items[key], Seq([containers.as_value(key), value], "tuple") if with_keys else value
        )
        for key, value in containers.entries(vm, mapping)
    ]
    return Seq(items, exact=mapping.exact) if items or mapping.exact else unknowns.sequence()


_dict_method("values itervalues")(lambda vm, mapping, args, keywords: _listing(vm, mapping, with_keys=False))
_dict_method("items iteritems")(lambda vm, mapping, args, keywords: _listing(vm, mapping, with_keys=True))
