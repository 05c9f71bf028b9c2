"""Indexing, iterating and unpacking."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import zip_longest
from typing import Any

from bot import limits
from bot.engine import costs, registries, strings, unknowns
from bot.engine.classes import class_member
from bot.engine.guards import ALWAYS, NEVER
from bot.engine.machine import Machine
from bot.engine.values import (
    MORE_KEYWORDS,
    NONE,
    Args,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Foreign,
    Instance,
    Keywords,
    Lazy,
    Maybe,
    Seq,
    Slice,
    Stream,
    Unknown,
    Value,
    integer,
    number,
)


def stand_in(vm: Machine, holder: Value, name: Hashable) -> Value:
    """A member that we did not see being set. Reading it twice gives the same unknown."""
    key = (holder, name)
    if key not in vm.stand_ins:
        vm.stand_ins[key] = Unknown(name if isinstance(name, str) else "", is_named=True)
    return vm.stand_ins[key]


def present(vm: Machine, sequence: Seq) -> list[Value]:
    """The items, as they most likely are on the current path."""
    items = sequence.items
    if Maybe not in map(type, items):
        return items
    guards, kept = vm.guards, []
    for item in items:
        if not isinstance(item, Maybe):
            kept.append(item)
        elif guards.cost(guards.both(item.guard, vm.path)) <= guards.cost(guards.without(vm.path, item.guard)) + 0.1:
            kept.append(item.value)
    return kept or [item.value for item in items if isinstance(item, Maybe) and guards.both(item.guard, vm.path)]


def length(vm: Machine, sequence: Seq) -> Value:
    is_sure = sequence.exact and all(
        vm.guards.both(item.guard, vm.path) in (NEVER, vm.path) for item in sequence.items if isinstance(item, Maybe)
    )
    if is_sure:
        return Const(len(present(vm, sequence)))
    return Const(len(present(vm, sequence)), costs.DATA) if sequence.exact else number()


def as_sequence(vm: Machine, value: Value) -> Seq:
    if isinstance(value, Seq):
        return value
    if isinstance(value, Choice):
        return _aligned(vm, value)
    if isinstance(value, Instance):
        if value.contents is not None:
            return as_sequence(vm, value.contents)
        value = iterator_of(vm, value)
        return as_sequence(vm, value) if isinstance(value, Seq | Stream) else unknowns.sequence()
    if isinstance(value, Stream):
        return _drained(vm, value)
    if isinstance(value, Dict):
        return Seq([optional(vm, item, as_value(key)) for key, item in value.items.items()], exact=value.exact)
    if isinstance(value, Foreign | Unknown):
        return vm.opaque_items(value, None)
    if isinstance(value, Const) and isinstance(value.value, str):
        return Seq([Const(letter) for letter in value.value[:32]], exact=len(value.value) <= 32)
    return unknowns.sequence()


def iterator_of(vm: Machine, value: Value) -> Value:
    if isinstance(value, Instance) and value.contents is None and class_member(value.cls, "__iter__") is not None:
        result = vm.call_method(value, "__iter__", [])
        return result if isinstance(result, Seq | Stream) else unknowns.sequence()
    return value


def _drained(vm: Machine, stream: Stream) -> Seq:
    if stream.rest is None:
        rest = stream.rest = Seq([], "list", True, vm.path, len(vm.loops))
        while (item := stream.pull(stream)) is not None:
            append(vm, rest, item)
        rest.exact &= stream.exact
    return stream.rest


def _aligned(vm: Machine, choice: Choice) -> Seq:
    """One sequence for a choice of them: position by position, a choice of items."""
    options = [
        (guard, value) for guard, value in vm.options(choice) if not (isinstance(value, Const) and not value.value)
    ]
    sequences = [as_sequence(vm, value) for _, value in options]
    items: list[Value] = []
    for column in zip_longest(*(sequence.items for sequence in sequences)):
        cells = [
            (vm.guards.both(guard, cell.guard), cell.value) if isinstance(cell, Maybe) else (guard, cell)
            for (guard, _), cell in zip(options, column, strict=True)
            if cell is not None
        ]
        is_total = all(cell is not None and not isinstance(cell, Maybe) for cell in column)
        items.append(vm.join(cells) if is_total else Maybe(vm.presence(Choice(cells)), vm.join(cells)))
    return Seq(items, "list", all(sequence.exact for sequence in sequences), vm.path, len(vm.loops))


def optional(vm: Machine, stored: Value, item: Value) -> Value:
    """`item`, present only where the stored value exists."""
    guard = vm.presence(stored)
    return item if guard == ALWAYS or vm.guards.implies(vm.path, guard) else Maybe(guard, item)


def as_mapping(value: Value) -> Dict | None:
    contents = value.contents if isinstance(value, Instance) else value
    return contents if isinstance(contents, Dict) else None


def as_key(value: Value) -> Hashable:
    if isinstance(value, Seq) and all(isinstance(item, Const) for item in value.items):
        return tuple(as_key(item) for item in value.items)
    return value.value if isinstance(value, Const) else value


def as_value(key: Hashable) -> Value:
    if isinstance(key, tuple):
        return Seq([as_value(part) for part in key], "tuple")
    return key if isinstance(key, Value) else Const(key)


def entries(vm: Machine, mapping: Dict) -> list[tuple[Hashable, Value]]:
    pairs = ((key, vm.narrow(value) if type(value) is Choice else value) for key, value in list(mapping.items.items()))
    return [(key, value.force() if isinstance(value, Lazy) else value) for key, value in pairs if value is not None]


def from_keywords(vm: Machine, keywords: Keywords) -> Dict:
    named = {key: value for key, value in keywords.items() if not key.startswith("*")}
    return Dict(dict(named.items()), MORE_KEYWORDS not in keywords, vm.path)


def update(vm: Machine, mapping: Dict, source: Value) -> None:
    source = vm.likeliest(source)
    if (other := as_mapping(source)) is not None:
        for key, value in entries(vm, other):
            vm.store(mapping.items, key, value, mapping.birth)
        mapping.exact &= other.exact
    elif isinstance(source, Seq):
        for pair in present(vm, source):
            set_item(vm, mapping, *unpack(vm, pair, 2, None))
    elif not isinstance(source, Const):
        mapping.exact = False


def append(vm: Machine, sequence: Seq, item: Value) -> None:
    guards, items = vm.guards, sequence.items
    vm.record.changes += 1
    if len(items) >= limits.ITEMS or any(loop.approximate for loop, _ in vm.loops[sequence.depth :]):
        sequence.exact = False
    guard = vm.path
    if isinstance(item, Maybe):
        guard, item = guards.both(guard, item.guard), item.value
    if not guard or len(items) >= limits.ITEMS:
        return
    if items and isinstance(last := items[-1], Maybe) and not guards.both(last.guard, guard):
        items.pop()  # the arms of one `if` fill the same position
        guard, item = guards.either(last.guard, guard), vm.join([(last.guard, last.value), (guard, item)])
    items.append(item if guards.implies(sequence.birth, guard) else Maybe(guard, item))


def extend(vm: Machine, sequence: Seq, source: Value) -> None:
    other = as_sequence(vm, source)
    for item in list(other.items):
        append(vm, sequence, item)
    sequence.exact &= other.exact


def unpack(vm: Machine, value: Value, count: int, star: int | None) -> list[Value]:
    if isinstance(value, Choice):
        options = vm.options(value)
        fitting = [(g, v) for g, v in options if isinstance(v, Seq) and (star is not None or len(v.items) == count)]
        rows = [(guard, unpack(vm, option, count, star)) for guard, option in fitting or options]
        return [vm.join([(guard, row[position]) for guard, row in rows]) for position in range(count)]
    if isinstance(value, Unknown) and star is None:
        return vm.opaque_items(value, count).items
    sequence = as_sequence(vm, value)
    items = present(vm, sequence)
    if star is not None:
        after = max(len(items) - (count - star - 1), star)
        items = [*items[:star], Seq(items[star:after], "list", sequence.exact, vm.path), *items[after:]]
    filler = items[-1] if items and not sequence.exact else None
    return [items[at] if at < len(items) else unknowns.another(filler) for at in range(count)]


def get_item(vm: Machine, holder: Value, key: Value) -> Value:
    if isinstance(holder, Foreign | Unknown):
        return vm.opaque_item(holder, key)
    if type(holder) is Choice:
        return vm.spread(holder, lambda one: get_item(vm, one, key))
    if type(key) is Choice:
        return vm.spread(key, lambda one: get_item(vm, holder, one))
    if isinstance(holder, Seq):
        return _sequence_item(vm, holder, key)
    if isinstance(holder, Dict):
        return find_item(vm, holder, key) or _missing(vm, holder, key)
    if isinstance(holder, Instance):
        if class_member(holder.cls, "__getitem__") is not None:
            return vm.call_method(holder, "__getitem__", [key])
        if holder.contents is not None:
            return get_item(vm, holder.contents, key)
    if isinstance(holder, External) and holder.name == "sys.modules":
        return registries.loaded_module(vm, key)
    if isinstance(holder, External) and holder.name in ("sys.argv", "os.environ"):
        return vm.stand_ins.setdefault((holder, as_key(key)), number())
    if isinstance(holder, Class | External):  # Generic[T]
        return holder
    return strings.get_item(holder, key) if isinstance(holder, Const) else Unknown()


def _missing(vm: Machine, mapping: Dict, key: Value) -> Value:
    if mapping.factory is None:
        if mapping.exact and isinstance(key, Const):
            vm.throw("KeyError")
        return stand_in(vm, mapping, as_key(key))
    value = mapping.items[as_key(key)] = vm.call(mapping.factory, [], {})
    return value


def find_item(vm: Machine, mapping: Dict, key: Value) -> Value | None:
    wanted = as_key(key)
    is_sure = not isinstance(key, Unknown) and not (isinstance(key, Const) and key.doubt > costs.DATA)
    if wanted not in mapping.items or not is_sure:
        registries.complete(vm, mapping, key)
    if is_sure or (isinstance(key, Unknown) and key in mapping.items):
        labels = [wanted] if wanted in mapping.items else [k for k in mapping.items if isinstance(k, Unknown)][-1:]
        picked = [(ALWAYS, label) for label in labels]
    else:
        picked = vm.select(key, registries.plausible_keys(mapping, key))
    values = ((guard, mapping.items[label]) for guard, label in picked)
    options = [(guard, value.force() if isinstance(value, Lazy) else value) for guard, value in values]
    found = vm.join(options) if options else None
    return vm.narrow(found) if isinstance(found, Choice) else found


def _positions(items: list[Value]) -> list[Hashable]:
    return list(range(len(items))) if len(items) <= 4 else [0, 1, len(items) - 2, len(items) - 1]


def _sequence_item(vm: Machine, sequence: Seq, key: Value) -> Value:
    if isinstance(key, Slice):
        bounds: list[Any] = [part.value if isinstance(part, Const) else ... for part in (key.start, key.stop, key.step)]
        is_known = all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0
        items = present(vm, sequence)
        part = items[slice(*bounds)] if is_known else list(items)
        return Seq(part or ([] if sequence.exact else items[-1:]), sequence.kind, sequence.exact and is_known, vm.path)
    items, index = present(vm, sequence), integer(key)
    if not items:
        return stand_in(vm, sequence, index)
    if index is None:
        if all(isinstance(item, Const) and not isinstance(item.value, str) for item in items):
            return number()
        return vm.join([(guard, items[at]) for guard, at in vm.select(key, _positions(items)) if isinstance(at, int)])
    item = items[max(-len(items), min(index, len(items) - 1))]
    return (vm.narrow(item) or Unknown()) if isinstance(item, Choice) else item


def set_item(vm: Machine, holder: Value, key: Value, value: Value) -> Value:
    """Returns what the holder's name should refer to afterwards."""
    if isinstance(holder, Foreign | Unknown):
        return vm.set_opaque_item(holder, key, value)
    if isinstance(holder, Choice):
        return vm.spread(holder, lambda one: set_item(vm, one, key, value))
    if isinstance(key, Choice):
        vm.spread(key, lambda one: set_item(vm, holder, one, value))
    elif isinstance(holder, Instance):
        if holder.contents is not None:
            set_item(vm, holder.contents, key, value)
        elif class_member(holder.cls, "__setitem__") is not None:
            vm.call_method(holder, "__setitem__", [key, value])
    elif isinstance(holder, Dict):
        vm.store(holder.items, as_key(key), value, holder.birth)
        holder.exact &= not isinstance(key, Unknown)
    elif isinstance(holder, Seq) and holder.items and not isinstance(key, Slice):
        index, outer = integer(key), vm.path
        for guard, at in vm.select(key, _positions(holder.items)) if index is None else [(ALWAYS, index)]:
            vm.path = vm.guards.both(outer, guard)
            if vm.path and isinstance(at, int):
                _replace(vm, holder, max(-len(holder.items), min(at, len(holder.items) - 1)), value)
        vm.path = outer
    return holder


def _replace(vm: Machine, sequence: Seq, index: int, value: Value) -> None:
    old = sequence.items[index]
    if isinstance(old, Maybe):
        sequence.items[index] = Maybe(old.guard, vm.updated(old.value, value, old.guard))
    else:
        sequence.items[index] = vm.updated(old, value, sequence.birth)


def delete_item(vm: Machine, holder: Value, key: Value) -> None:
    if (mapping := as_mapping(holder)) is not None:
        mapping.items.pop(as_key(key), None)
    elif (
        isinstance(holder, Seq)
        and isinstance(key, Slice)
        and all(isinstance(part, Const) and part.value is None for part in (key.start, key.stop))
    ):
        holder.items.clear()
    elif isinstance(holder, Seq) and (index := integer(key)) is not None and abs(index) < len(holder.items):
        item = holder.items[index]
        guard, value = (item.guard, item.value) if isinstance(item, Maybe) else (holder.birth, item)
        if kept := vm.guards.without(guard, vm.path):  # as in a buffer that drops its oldest item once it is full
            holder.items[index] = Maybe(kept, value)
        else:
            del holder.items[index]


def initialise_contents(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """What the `__init__` of a base class that we do not see does."""
    contents = args[0].contents if isinstance(args[0], Instance) else None
    for given in args[1:2]:
        if isinstance(contents, Seq):
            extend(vm, contents, given)
        elif isinstance(contents, Dict):
            update(vm, contents, given)
    if isinstance(contents, Dict):
        update(vm, contents, from_keywords(vm, keywords))
    return NONE
