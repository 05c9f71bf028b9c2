"""Partial shapes, and what each op does to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

Shape = tuple[int | None, ...]
MORE: Final = -1  # as the first item: any number of leading dimensions
ANY: Final[Shape] = (MORE,)
Arguments = Mapping[str, Any]  # plain Python values; UNSET where an argument is given but not known
UNSET: Final = object()


class Fixed(int):
    """A layer's size that the source spells out, so that no option changes it. Arithmetic loses the mark."""


def rank(shape: Shape) -> int | None:
    return None if shape[:1] == ANY else len(shape)


def tail(shape: Shape) -> Shape:
    return shape[1:] if shape[:1] == ANY else shape


def size(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def axis(shape: Shape, dim: Any, extra: int = 0) -> int | None:
    """The position in the tuple that `dim` refers to, if the shape tells."""
    if type(dim) is not int:
        return None
    length = len(shape) + extra
    if dim < 0:
        return length + dim if -dim <= len(tail(shape)) + extra else None
    return dim if rank(shape) is not None and dim < length else None


def dimension(shape: Shape, dim: Any) -> int | None:
    position = axis(shape, dim)
    return None if position is None else shape[position]


def blurred(shape: Shape) -> Shape:
    return ANY if rank(shape) is None else (None,) * len(shape)


def replaced(shape: Shape, dim: Any, length: int | None) -> Shape:
    position = axis(shape, dim)
    return blurred(shape) if position is None else (*shape[:position], length, *shape[position + 1 :])


def with_rank(shape: Shape, wanted: int) -> Shape:
    if rank(shape) == wanted:
        return shape
    known = tail(shape) if rank(shape) is None else ()
    return ((None,) * wanted + known)[len(known) :]


def common(shapes: Sequence[Shape]) -> Shape:
    """What all the alternatives agree on."""
    first = shapes[0]
    for other in shapes[1:]:
        if other != first:
            if len(other) != len(first) or rank(other) != rank(first):
                return ANY
            first = tuple(a if a == b else None for a, b in zip(first, other, strict=True))
    return first


def broadcast(shapes: Sequence[Shape]) -> Shape:
    if len(shapes) == 1 or (len(shapes) == 2 and shapes[0] == shapes[1] and shapes[0][:1] != ANY):
        return shapes[0]
    is_open = any(rank(shape) is None for shape in shapes)
    dims: list[int | None] = []
    for back in range(1, max((len(tail(shape)) for shape in shapes), default=0) + 1):
        column = [dimension(shape, -back) if rank(shape) is None or back <= len(shape) else 1 for shape in shapes]
        wide = [length for length in column if length not in (None, 1)]
        dims.append(wide[0] if wide else None if None in column else 1)
    # Operands of unknown rank rarely outrank an image-like tensor.
    return (*(ANY if is_open and len(dims) < 4 else ()), *reversed(dims))


def reduced(shape: Shape, dim: Any, keep: Any) -> Shape:
    if dim is None:
        return ()
    positions = [axis(shape, one) for one in (dim if isinstance(dim, tuple) else (dim,))]
    if None in positions or keep is UNSET:
        return blurred(shape) if keep is True else ANY
    if keep:
        return tuple(1 if at in positions else length for at, length in enumerate(shape))
    return tuple(length for at, length in enumerate(shape) if at not in positions)


def product(dims: Sequence[int | None]) -> int | None:
    return None if None in dims or MORE in dims else math.prod(dim or 0 for dim in dims)


def literal(sizes: Any) -> Shape:
    return tuple(size(length) for length in sizes) if isinstance(sizes, tuple) else ANY


def _reshape(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    sizes = given.get("*")
    result = literal(sizes)
    if isinstance(sizes, tuple) and -1 in sizes:
        total, rest = product(shape), product([size(length) for length in sizes if length != -1])
        if total and rest:
            return replaced(result, sizes.index(-1), total // rest)
    return result


def _permute(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    order = given.get("*")
    if not isinstance(order, tuple):
        return blurred(shape)
    return tuple(dimension(with_rank(shape, len(order)), dim) for dim in order)


def _transpose(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    first, second = given.get("1"), given.get("2")
    if axis(shape, first) is None or axis(shape, second) is None:
        return blurred(shape)
    return replaced(replaced(shape, first, dimension(shape, second)), second, dimension(shape, first))


def inserted(shape: Shape, dim: Any, length: int | None) -> Shape:
    position = axis(shape, dim, extra=1)
    if position is None:
        return shape if dim == 0 else ANY if rank(shape) is None else (None,) * (len(shape) + 1)
    return (*shape[:position], length, *shape[position:])


def _squeeze(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    dim = given.get("dim", given.get("1"))
    if dim is None:
        return ANY if product(shape) is None else tuple(length for length in shape if length != 1)
    return reduced(shape, dim, False) if dimension(shape, dim) in (1, None) else shape


def _flatten(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    first, last = given.get("start_dim", given.get("1", 0)), given.get("end_dim", given.get("2", -1))
    start, end = axis(shape, first), axis(shape, last)
    if start is None or end is None:
        return (None,) * (first + 1) if last == -1 and size(first) is not None and first < 8 else ANY
    return (*shape[:start], product(shape[start : end + 1]), *shape[end + 1 :])


def _repeat(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    times = literal(given.get("*"))
    if rank(times) is None:
        return ANY
    padded = (1,) * (len(times) - len(shape)) + shape if rank(shape) is not None else shape
    return tuple(product(pair) for pair in zip(with_rank(padded, len(times)), times, strict=True))


def _expand(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    sizes = given.get("*")
    if not isinstance(sizes, tuple):
        return ANY
    return tuple(dimension(shape, at - len(sizes)) if new == -1 else size(new) for at, new in enumerate(sizes))


def _cat(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    dim = given.get("dim", given.get("axis", 0))
    lengths = [dimension(part, dim) for part in (shape, *others)]
    total = None if None in lengths or given.get("#") is None else sum(length or 0 for length in lengths)
    return replaced(max((shape, *others), key=lambda part: rank(part) or 0), dim, total)


def _matmul(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    other = others[0] if others else ANY
    if rank(other) == 1:
        return reduced(shape, -1, False)
    if rank(shape) == 1:
        return reduced(other, -2, False)
    batches = [part[:-2] if len(tail(part)) >= 2 else ANY for part in (shape, other)]
    return (*broadcast(batches), dimension(shape, -2), dimension(other, -1))


def _product_of_rank(wanted: int) -> ShapeRule:
    return lambda shape, given, others: with_rank(_matmul(shape, given, others), wanted)


def _linear(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    return (*(shape[:-1] or (ANY if shape == ANY else ())), dimension(others[0], 0) if others else None)


def _each(value: Any, at: int) -> int | None:
    return size(value[at % len(value)] if isinstance(value, tuple) and value else value)


def _convolution(spatial: int, transposed: bool) -> ShapeRule:
    def rule(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
        if rank(shape) == spatial + 1:  # without a batch dimension
            return rule((1, *shape), given, others)[1:]
        shape, weight = with_rank(shape, spatial + 2), with_rank(others[0] if others else ANY, spatial + 2)
        if transposed:
            return (shape[0], product([weight[1], size(given.get("groups", 1))]), *[None] * spatial)
        lengths: list[int | None] = []
        for at in range(spatial):
            length, kernel = shape[at + 2], weight[at + 2]
            stride, dilation = _each(given.get("stride", 1), at), _each(given.get("dilation", 1), at)
            padding = _each(given.get("padding", 0), at)
            if length and kernel and stride and dilation and padding is not None:
                lengths.append(size((length + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1))
            else:
                lengths.append(None)
        return (shape[0], weight[0], *lengths)

    return rule


def _resample(spatial: int | None) -> ShapeRule:
    def rule(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
        if rank(shape) is None:
            return ANY if spatial is None else (None,) * (spatial + 2)
        count = max(len(shape) - 2, 0) if spatial is None else spatial
        wanted = given.get("output_size", given.get("size"))
        return (*shape[: len(shape) - count], *(_each(wanted, at) for at in range(count)))

    return rule


def _pad(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    widths = given.get("pad")
    if not isinstance(widths, tuple) or rank(shape) is None:
        return blurred(shape)
    return tuple(None if len(shape) - at <= len(widths) // 2 else length for at, length in enumerate(shape))


def _einsum(shape: Shape, given: Arguments, others: Sequence[Shape]) -> Shape:
    equation = given.get("0")
    if not isinstance(equation, str) or "->" not in equation or "." in equation:
        return ANY
    inputs, _, output = equation.replace(" ", "").partition("->")
    sizes: dict[str, int | None] = {}
    for letters, operand in zip(inputs.split(","), (shape, *others), strict=False):
        sizes |= {key: known for key, known in zip(letters, with_rank(operand, len(letters)), strict=True) if known}
    return tuple(sizes.get(letter) for letter in output)


ShapeRule = Callable[[Shape, Arguments, Sequence[Shape]], Shape]
_GROUPS: Final[dict[str, ShapeRule]] = {
    "view reshape": _reshape,
    "view_as reshape_as expand_as": lambda shape, given, others: others[0] if others else ANY,
    "permute": _permute,
    "transpose swapaxes swapdims": _transpose,
    "t": lambda shape, given, others: with_rank(shape, rank(shape) or 2)[::-1],
    "unsqueeze": lambda shape, given, others: inserted(shape, given.get("dim", given.get("1")), 1),
    "squeeze": _squeeze,
    "flatten": _flatten,
    "repeat": _repeat,
    "expand": _expand,
    "cat concat concatenate": _cat,
    "stack": lambda shape, given, others: inserted(shape, given.get("dim", 0), given.get("#")),
    "matmul": _matmul,
    "mm spmm sparse.mm": _product_of_rank(2),
    "bmm": _product_of_rank(3),
    "linear": _linear,
    "embedding": lambda shape, given, others: (*shape, dimension(others[0], -1) if others else None),
    "interpolate upsample upsample_bilinear upsample_nearest grid_sample": _resample(None),
    "pad": _pad,
    "einsum": _einsum,
    "narrow": lambda shape, given, others: replaced(shape, given.get("dim"), size(given.get("length"))),
    "select unbind": lambda shape, given, others: reduced(shape, given.get("dim", 0), False),
    "index_select repeat_interleave": lambda shape, given, others: replaced(shape, given.get("dim"), None),
    "topk": lambda shape, given, others: replaced(shape, given.get("dim", -1), size(given.get("k"))),
    "gather": lambda shape, given, others: others[0] if others and others[0] != ANY else blurred(shape),
    "pixel_shuffle pixel_unshuffle glu": lambda shape, given, others: blurred(shape),
    "cosine_similarity": lambda shape, given, others: reduced(broadcast([shape, *others]), given.get("dim", 1), False),
    "outer ger": lambda shape, given, others: (dimension(shape, 0), dimension(others[0], 0) if others else None),
    "masked_select": lambda shape, given, others: (None,),
}
RULES: Final[dict[str, ShapeRule]] = {name: rule for names, rule in _GROUPS.items() for name in names.split()}
for _n in (1, 2, 3):
    RULES[f"conv{_n}d"] = _convolution(_n, transposed=False)
    RULES[f"conv_transpose{_n}d"] = _convolution(_n, transposed=True)
    for _pool in ("max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"):
        RULES[f"{_pool}{_n}d"] = _resample(_n)
