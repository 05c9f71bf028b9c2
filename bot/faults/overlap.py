"""The checker for a write to repeated elements, and for a write whose input overlaps its target."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple

from bot.autograd import guesses, shapes
from bot.autograd.events import Attempt, Backward, Storage, Tensor, Trace, Write, ancestors
from bot.engine.sites import Site
from bot.engine.values import Slice, Value, constant
from bot.faults.fault import Misuse, terms
from bot.faults.overwritten import views_to
from bot.model.kinds import Error, Kind, Wording

_EXPANDS: Final = frozenset({"expand", "expand_as", "broadcast_to"})
_TRANSPOSES: Final = frozenset({"t", "T", "mT", "transpose", "swapaxes", "swapdims"})
_KEEP_ALL: Final = _EXPANDS | _TRANSPOSES | {"permute", "unsqueeze", "squeeze", "detach", "view_as", "movedim"}
_WRITE_NO_VALUES: Final = frozenset({"unsqueeze_", "squeeze_", "t_", "transpose_", "swapaxes_", "swapdims_"})
_ALLOW_REPEATS: Final = frozenset({"zero_", "fill_", "masked_fill_", "index_put_", "index_fill_", "triu_", "tril_"})
_ALLOW_NO_ALIAS: Final = frozenset({"index_put_", "index_add_", "index_copy_", "scatter_", "scatter_add_", "put_"})
_TAKE_A_NUMBER: Final = frozenset({"fill_", "masked_fill_", "index_fill_"})
_LONG: Final = 1_000  # stands for a length that is not known


@dataclass(frozen=True, eq=False, repr=False)
class OverlappingWrite(Misuse):
    error = Error.OVERLAPPING_WRITE

    write: Write
    other: Tensor  # the result of `expand`, or the index or value that shares the target's memory

    @property
    def site(self) -> Site:
        return self.write.site

    @property
    def origin(self) -> Site | None:
        is_apart = self.other.base is not None and self.other.site.key != self.site.key
        return self.other.site if is_apart else None


def _views(tensor: Tensor) -> list[Tensor]:
    """`.data` has a counter of its own, but the same strides."""
    source = tensor.storage.data_of
    return [*(_views(source) if source else ()), *views_to(tensor)]


def expand_behind(tensor: Tensor) -> Tensor | None:
    return next((view for view in _views(tensor)[::-1] if view.view_op in _EXPANDS), None)


def _memory(tensor: Tensor) -> Storage:
    return _memory(tensor.storage.data_of) if tensor.storage.data_of else tensor.storage


def _count(shape: shapes.Shape) -> int | None:
    return None if shapes.rank(shape) is None or None in shape else math.prod(length or 0 for length in shape)


def _repeats(expanded: Tensor, part: Tensor) -> bool | None:
    """Whether some memory stands for several elements of `part`. None: the sizes do not tell."""
    assert expanded.base is not None
    before, after, views = expanded.base.shape, expanded.shape, _views(part)
    later = views[views.index(expanded) + 1 :]
    if shapes.rank(before) is None or shapes.rank(after) is None:
        return None
    padded = (1,) * (len(after) - len(before)) + before
    dims = [dim for dim, (old, new) in enumerate(zip(padded, after, strict=False)) if old == 1 and new != 1]
    if not dims:
        return None if None in padded else False
    for view in later:
        if view.view_op in _KEEP_ALL and all(one.view_op in _KEEP_ALL for one in later[later.index(view) :]):
            break
        if view.view_op != "getitem" or any(constant(one, 0) in (None, ...) for one in view.key[1:]):
            is_more = (_count(part.shape) or 0) > (_count(before) or math.inf)
            return is_more or None
        if view.key and constant(view.key[0], 0) in (None, ...):
            return True if len(view.key) == 1 else None
        picked = [dim for dim, one in enumerate(view.key) if not isinstance(one, Slice)]
        dims = [dim - sum(one < dim for one in picked) for dim in dims if dim not in picked]
        dims = [dim for dim in dims if shapes.dimension(view.shape, dim) != 1]
    return bool(dims)


class _Rows(NamedTuple):
    """A dense part of a tensor: some of its rows, perhaps transposed or with that dimension dropped."""

    rows: range
    layout: str = ""


def _is_everything(part: Value) -> bool:
    if isinstance(part, Slice):
        return all(constant(bound, 0) is None for bound in (part.start, part.stop, part.step))
    return constant(part) is ...


def _rows_of(tensor: Tensor) -> _Rows | None:
    """None where torch does not compare the two, as for a column, or where we cannot."""
    whole = next((view.base for view in _views(tensor) if view.base), tensor)
    found = _Rows(range(shapes.dimension(whole.shape, 0) or _LONG))
    for view in _views(tensor):
        is_same = view.view_op in _EXPANDS and _repeats(view, view) is False
        if is_same or view.view_op == "detach" or (view.view_op == "getitem" and all(map(_is_everything, view.key))):
            continue
        if found.layout:
            return None
        if view.view_op in _TRANSPOSES and shapes.rank(view.shape) != 1:
            found = found._replace(layout="transposed")
        elif view.view_op != "getitem" or not all(map(_is_everything, view.key[1:])):
            return None
        elif isinstance(first := view.key[0], Slice):
            start, stop, step = (constant(bound, "?") for bound in (first.start, first.stop, first.step))
            if step is not None or not all(bound is None or type(bound) is int for bound in (start, stop)):
                return None
            found = _Rows(found.rows[start:stop])
        elif type(index := constant(first)) is int:
            found = _Rows(found.rows[index : index + 1 or None], "row")
        else:
            return None
    return found


def _overlaps(attempt: Attempt, operand: Tensor) -> bool:
    write = attempt.write
    op, ours, theirs = write.op.partition(".")[0], _rows_of(attempt.part), _rows_of(operand)
    if ours is None or theirs is None or set(ours.rows).isdisjoint(theirs.rows) or op in _TAKE_A_NUMBER:
        return False
    if op in _ALLOW_NO_ALIAS:  # a number that is assigned through a mask is filled in instead
        return len(write.operands) > 1 or operand.dtype != "bool"
    is_broadcast = op == "setitem" and (len(ours.rows) != len(theirs.rows) or "row" in (ours.layout, theirs.layout))
    return ours != theirs and not is_broadcast


def _backward_through(trace: Trace, write: Write) -> Backward | None:
    later = (one for one in trace.backwards if one.order > write.order and write.node is not None)
    return next((one for one in later if any(node is write.node for node in ancestors(one.roots))), None)


def find(trace: Trace) -> Iterator[OverlappingWrite]:
    late: list[OverlappingWrite] = []
    for attempt in trace.attempts:
        write, op = attempt.write, attempt.write.op.partition(".")[0]
        expanded = expand_behind(write.tensor)
        repeats = expanded is not None and _repeats(expanded, attempt.part)
        if expanded is None or repeats is False:
            shared = (one for one in write.operands if _memory(one) is _memory(write.tensor))
            if other := next((one for one in shared if _overlaps(attempt, one)), None):
                yield OverlappingWrite(
                    Kind.SELF_OVERLAP,
                    **terms(trace, write.guard),
                    wordings=frozenset({Wording.OVERLAPPING_INPUT}),
                    raised_at=write.site,
                    order=write.order,
                    backward=None,
                    write=write,
                    other=other,
                )
            continue
        # These ops let the write through, and its backward makes one that does not.
        backward = _backward_through(trace, write) if op in _ALLOW_REPEATS else None
        if op in _WRITE_NO_VALUES or (op in _ALLOW_REPEATS and backward is None):
            continue
        fault = OverlappingWrite(
            Kind.EXPANDED_WRITE,
            **terms(trace, write.guard, *[guesses.REPEATS] * (repeats is None)),
            wordings=frozenset({Wording.REPEATED_ELEMENTS}),
            raised_at=(backward or write).site,
            order=(backward or write).order,
            backward=backward,
            write=write,
            other=expanded,
        )
        if backward is None:
            yield fault
        else:
            late.append(fault)
    yield from reversed(late)
