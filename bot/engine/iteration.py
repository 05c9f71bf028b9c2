"""The built-ins that make, combine and consume iterables."""

from __future__ import annotations

import ast
from functools import partial
from itertools import count, takewhile

from bot.engine import containers, costs, loops, operators, unknowns
from bot.engine.machine import Machine
from bot.engine.natives import BUILTINS, argument, builtin
from bot.engine.values import (
    MORE_ARGUMENTS,
    Args,
    Const,
    Foreign,
    Instance,
    Keywords,
    Maybe,
    Native,
    Seq,
    Stream,
    Unknown,
    Value,
    integer,
    number,
)


@builtin("range xrange tqdm.trange")
def _range(vm: Machine, args: Args, keywords: Keywords) -> Value:
    values = [vm.likeliest(arg) for arg in args[:3]]
    # A bound that is itself a sampled counter says little about the length.
    bounds = [
        None if getattr(value, "doubt", 0) == costs.DATA and len(args) == 1 else integer(value) for value in values
    ]
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1, 1, 1][:3]
    return loops.sample_range(start, stop, step)


@builtin("itertools.count")
def _count(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return loops.sample_range(integer(argument(args, keywords, 0, "start")) or 0, None, 1)


def _copy_as(kind: str, vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = containers.as_sequence(vm, args[0]) if args else Seq([])
    return Seq(list(source.items), kind, source.exact, vm.path, len(vm.loops))


@builtin(
    "iter tqdm.tqdm tqdm.auto.tqdm tqdm.notebook.tqdm itertools.cycle itertools.islice intrinsic.first", is_lazy=True
)
def _first_argument(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return argument(args, keywords, 0, "iterable")


@builtin("next", is_lazy=True)
def _next(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = containers.iterator_of(vm, argument(args, keywords, 0))
    if isinstance(source, Stream):
        return _pulled(source) or Unknown()
    items = containers.present(vm, source) if isinstance(source, Seq) else []
    return items[0] if items and not isinstance(items[0], Unknown) else Unknown()


@builtin("random.sample random.choices random.choice numpy.random.choice numpy.random.permutation")
def _pick(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """Only a pick among objects, such as clients, layers or the rows of a replay buffer, is worth following."""
    source = vm.likeliest(argument(args, keywords, 0))
    items = containers.present(vm, source) if isinstance(source, Seq) else []
    if not items or not isinstance(vm.likeliest(items[0]), Instance | Seq | Foreign):
        return number()
    is_single = (
        getattr(getattr(vm.frame.node, "func", None), "attr", "choice") == "choice"
        and len(args) == 1
        and "size" not in keywords
    )
    return items[0] if is_single else Seq(items[:2], exact=False)


@builtin("reversed")
def _reversed(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source = containers.as_sequence(vm, argument(args, keywords, 0))
    return Seq(source.items[::-1], source.kind, source.exact, vm.path)


def _pulled(stream: Stream) -> Value | None:
    item = stream.pull(stream)
    return item.value if isinstance(item, Maybe) else item


def _zipped(vm: Machine, sources: list[Value], swapped: bool = False) -> Stream:
    """Rows that are made one at a time, since a generator is among the sources."""
    columns = [one if isinstance(one, Stream) else containers.as_sequence(vm, one) for one in sources]
    position = -1

    def cell(column: Stream | Seq) -> Value | None:
        if isinstance(column, Stream):
            return _pulled(column)
        items = containers.present(vm, column)
        if position < len(items):
            return items[position]
        return None if column.exact else unknowns.another(items[-1] if items else None)

    def pull(stream: Stream) -> Value | None:
        nonlocal position
        position += 1
        row = list(takewhile(lambda value: value is not None, map(cell, columns)))
        stream.exact = all(column.exact for column in columns if isinstance(column, Stream))
        return (
            Seq([value for value in (row[::-1] if swapped else row) if value], "tuple")
            if len(row) == len(columns)
            else None
        )

    return Stream(pull)


@builtin("enumerate", is_lazy=True)
def _enumerate(vm: Machine, args: Args, keywords: Keywords) -> Value:
    given = containers.iterator_of(vm, argument(args, keywords, 0, "iterable"))
    start = integer(argument(args, keywords, 1, "start")) or 0
    if isinstance(given, Stream) and given.rest is None:
        counter = count(start)
        return _zipped(vm, [given, Stream(lambda _: Const(next(counter), 0.0 if given.exact else costs.DATA))], True)
    source = containers.as_sequence(vm, given)
    doubt = 0.0 if source.exact else costs.DATA
    pairs: list[Value] = []
    for item in source.items:
        if not isinstance(item, Maybe):
            pairs.append(Seq([Const(start + len(pairs), doubt), item], "tuple"))
        elif vm.guards.both(item.guard, vm.path):
            pairs.append(Maybe(item.guard, Seq([Const(start + len(pairs), doubt), item.value], "tuple")))
    return Seq(pairs, source.kind, source.exact, vm.path)


@builtin("zip itertools.zip_longest", is_lazy=True)
def _zip(vm: Machine, args: Args, keywords: Keywords) -> Value:
    if any(isinstance(arg, Stream) and arg.rest is None for arg in args):
        return _zipped(vm, args)
    sequences = [containers.as_sequence(vm, arg) for arg in args]
    columns = [containers.present(vm, sequence) for sequence in sequences]
    known = [len(column) for column, sequence in zip(columns, sequences, strict=True) if sequence.exact]
    length = min(known) if known else max(map(len, columns), default=0)
    rows: list[Value] = [
        Seq([c[at] if at < len(c) else unknowns.another(c[-1] if c else None) for c in columns], "tuple")
        for at in range(length)
    ]
    return Seq(rows, "list", bool(known) and MORE_ARGUMENTS not in keywords, vm.path)


@builtin("map")
def _map(vm: Machine, args: Args, keywords: Keywords) -> Value:
    rows = containers.as_sequence(vm, _zip(vm, args[1:], {}))
    mapped = [vm.call(argument(args, keywords, 0), containers.as_sequence(vm, row).items, {}) for row in rows.items]
    return Seq(mapped, "list", rows.exact, vm.path)


@builtin("filter")
def _filter(vm: Machine, args: Args, keywords: Keywords) -> Value:
    test, source = argument(args, keywords, 0), containers.as_sequence(vm, argument(args, keywords, 1))
    kept = Seq([], "list", source.exact, vm.path, len(vm.loops))
    for item in containers.present(vm, source):
        verdict = item if isinstance(test, Const) else vm.call(test, [item], {})
        containers.append(vm, kept, Maybe(operators.truth(vm, verdict), item))
    return kept


@builtin("itertools.chain")
def _chain(vm: Machine, args: Args, keywords: Keywords) -> Value:
    joined = Seq([], "list", True, vm.path, len(vm.loops))
    for arg in args:
        containers.extend(vm, joined, arg)
    return joined


@builtin("itertools.chain.from_iterable")
def _flatten(vm: Machine, args: Args, keywords: Keywords) -> Value:
    return _chain(vm, containers.present(vm, containers.as_sequence(vm, argument(args, keywords, 0))), {})


@builtin("sum")
def _sum(vm: Machine, args: Args, keywords: Keywords) -> Value:
    source, total = containers.as_sequence(vm, argument(args, keywords, 0)), argument(args, keywords, 1, "", Const(0))
    for item in source.items:
        total = operators.binary(vm, ast.Add(), total, item.value if isinstance(item, Maybe) else item)
    return number() if isinstance(total, Const) and not source.exact else total


@builtin("functools.reduce reduce")
def _reduce(vm: Machine, args: Args, keywords: Keywords) -> Value:
    items = [*args[2:], *containers.present(vm, containers.as_sequence(vm, argument(args, keywords, 1)))]
    total = items[0] if items else Unknown()
    for item in items[1:]:
        total = vm.call(argument(args, keywords, 0), [total, item], {})
    return total


for _name, _kind in {
    "list": "list",
    "tuple": "tuple",
    "set": "set",
    "sorted": "list",
    "collections.deque": "list",
}.items():
    BUILTINS[_name] = Native(partial(_copy_as, _kind), _name)
