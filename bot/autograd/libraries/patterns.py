"""einops patterns: what one does to memory, and the shape that it gives."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from bot.autograd import functions, graph, shapes
from bot.autograd.recorder import Recorder, native
from bot.engine.values import Args, Const, Keywords, Seq, Value, constant

_Groups = list[list[str]]


class Plan(NamedTuple):
    splits: bool
    moves: bool
    regroups: bool
    copies: bool  # it merges axes that do not lie side by side in the input
    shape: shapes.Shape


_UNREADABLE = Plan(splits=False, moves=True, regroups=True, copies=True, shape=shapes.ANY)


def _groups(side: str) -> _Groups:
    parts = re.findall(r"\([^()]*\)|[^\s()]+", side)
    return [[name for name in part.strip("()").split() if name != "1"] for part in parts]


def _product(names: list[str], lengths: Mapping[str, int | None]) -> int | None:
    factors = [int(name) if name.isdecimal() else lengths.get(name) for name in names]
    return None if None in factors else math.prod(factor for factor in factors if factor is not None)


def _result_shape(left: _Groups, right: _Groups, shape: shapes.Shape, given: Mapping[str, int | None]) -> shapes.Shape:
    if any("..." in group for group in (*left, *right)):
        return shapes.ANY
    lengths = dict(given)
    for group, length in zip(left, shapes.with_rank(shape, len(left)), strict=False):
        missing = [name for name in group if _product([name], lengths) is None]
        known = _product([name for name in group if name not in missing], lengths)
        if len(missing) == 1 and length and known:
            lengths[missing[0]] = length // known
    return tuple(_product(group, lengths) for group in right)


def plan(pattern: str, shape: shapes.Shape, lengths: Mapping[str, int | None]) -> Plan:
    if pattern.count("->") != 1:
        return _UNREADABLE
    left, right = map(_groups, pattern.split("->"))
    before, after = ([name for group in side for name in group] for side in (left, right))
    neighbours = set(pairwise(before))
    return Plan(
        splits=any(len(group) != 1 for group in left),
        moves=[name for name in before if name in after] != [name for name in after if name in before],
        regroups=any(len(group) != 1 for group in right),
        copies=any(pair not in neighbours for group in right for pair in pairwise(group)),
        shape=_result_shape(left, right, shape, lengths),
    )


@native("intrinsic.read_pattern")
def _read_pattern(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    shape = functions.shape_of(vm, graph.tensors_in(vm, args[0]))
    lengths = {name: shapes.size(functions.plain(vm, value)) for name, value in keywords.items()}
    *flags, result = plan(str(constant(args[1])), shape, lengths)
    dims: list[Value] = [Const(... if length == shapes.MORE else length) for length in result]
    return Seq([*map(Const, flags), Seq(dims)], "tuple", fields=Plan._fields)
