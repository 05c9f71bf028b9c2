"""Reading and assigning items of tensors."""

from __future__ import annotations

from dataclasses import replace

from bot.autograd import graph, guesses, shapes, writes
from bot.autograd.events import Tensor
from bot.autograd.ops import Op
from bot.autograd.recorder import Recorder
from bot.autograd.shapes import Shape
from bot.engine import costs
from bot.engine.values import Const, Seq, Slice, Unknown, Value, constant


def _parts(vm: Recorder, key: Value) -> list[Value]:
    key = vm.likeliest(key)
    return [vm.likeliest(part) for part in key.items] if isinstance(key, Seq) and key.kind == "tuple" else [key]


def _gathers(part: Value) -> bool:
    """Whether this part of an index makes a copy."""
    if isinstance(part, Unknown):
        return part.is_foreign or not part.plain
    if isinstance(part, Tensor):
        # One item of a table of indices, as in `parents[i]`, is most likely a scalar.
        return part.shape != () and not (part.shape == shapes.ANY and part.is_item)
    return isinstance(part, Seq)


def _is_whole(part: Value) -> bool:
    if isinstance(part, Slice):
        return all(constant(bound, 0) is None for bound in (part.start, part.stop, part.step))
    return constant(part) is ...


def _sliced(length: int | None, part: Slice) -> int | None:
    start, stop, step = bounds = [constant(bound, "?") for bound in (part.start, part.stop, part.step)]
    if not all(bound is None or type(bound) is int for bound in bounds) or step == 0:
        return None
    if length is None:
        is_absolute = stop is not None and stop >= 0 and (start or 0) >= 0
        return len(range(start or 0, stop, step or 1)) if is_absolute else None
    return len(range(*slice(start, stop, step).indices(length)))


def _view_shape(shape: Shape, parts: list[Value]) -> Shape:
    consuming = sum(constant(part, 0) not in (None, ...) for part in parts)
    if shapes.rank(shape) is None:
        if constant(parts[0]) is not ...:
            return shapes.ANY
        tail = shapes.with_rank(shape, max(consuming, len(shapes.tail(shape))))
        return (*shapes.ANY, *_view_shape(tail, parts))
    if consuming > len(shape):
        return shapes.ANY
    remaining = list(shape)
    result: list[int | None] = []
    for part in parts:
        if isinstance(part, Const) and part.value is None:
            result.append(1)
        elif constant(part) is ...:
            skipped = len(shape) - consuming
            result, remaining = result + remaining[:skipped], remaining[skipped:]
        elif remaining:
            length = remaining.pop(0)
            result += [_sliced(length, part)] if isinstance(part, Slice) else []
    return (*result, *remaining)


def _gathered_shape(shape: Shape, parts: list[Value]) -> Shape:
    rank = shapes.rank(shape)
    if rank is None or len(parts) >= rank or constant(parts[0]) is ...:
        return shapes.ANY
    # A mask may cover more dimensions than the one that it is written in.
    is_mask = any(getattr(part, "dtype", None) != "int64" and not isinstance(part, Seq | Slice) for part in parts)
    return (*shapes.ANY, *(shape[-1:] if is_mask else shape[len(parts) :]))


def _op(vm: Recorder, name: str) -> Op:
    op = graph.op_named(vm, name)
    assert op is not None
    return op


def get_item(vm: Recorder, tensor: Tensor, key: Value) -> Value:
    if isinstance(constant(key), str):
        return Unknown(source=graph.node_of(vm, tensor))
    parts = _parts(vm, key)
    gathering = [part for part in parts if _gathers(part)]

    is_copy = any(isinstance(part, Tensor | Seq) for part in gathering)
    vm.trace.indexed.setdefault(vm.frame.node, set()).add("copy" if is_copy else "view")

    def gathered() -> Value:
        operands = {"input": [(1, tensor)], "index": graph.tensors_in(vm, Seq(gathering), sure=False)}
        node, _ = graph.record(vm, _op(vm, "index"), operands)
        if node is not None:
            node.keeps_more = True  # a list of numbers is saved as a tensor
        result = graph.fresh(vm, _gathered_shape(tensor.shape, parts), node, tensor.dtype)
        return graph.with_precision(vm, result, tensor.storage.precision)

    if not gathering:
        return _viewed(vm, tensor, parts) if parts else tensor
    if len(gathering) > 1 or not isinstance(index := gathering[0], Unknown) or index.is_foreign or not index.is_given:
        return gathered()
    is_number = vm.presumed((index, "is a number"), False, costs.SHIPPED, guesses.INDEX_IS_NUMBER)
    return vm.branch(is_number, lambda: _viewed(vm, tensor, parts), gathered)


def _viewed(vm: Recorder, tensor: Tensor, parts: list[Value]) -> Tensor:
    last = next((part for part in reversed(parts) if not _is_whole(part)), parts[-1])
    name = "SliceBackward0" if isinstance(last, Slice) else "SelectBackward0"
    name = "UnsqueezeBackward0" if isinstance(last, Const) and last.value is None else name
    is_dense = all(_is_whole(part) or constant(part, 0) is None for part in parts[1:])
    result = graph.view(vm, tensor, "getitem", name, _view_shape(tensor.shape, parts), is_dense)
    result.key = tuple(parts)
    result.is_item = len(parts) == 1 and name == "SelectBackward0" and tensor.dtype not in ("bool", "uint8")
    result.is_item &= tensor.storage.role in ("buffer", "result") and tensor.node is None
    return result


def _part(tensor: Tensor, parts: list[Value]) -> Tensor:
    """The view that an assignment fills. The program never holds it, so it gets no node."""
    shape = _view_shape(tensor.shape, parts) if parts else tensor.shape
    return Tensor(tensor.storage, None, 0, shape, tensor.dtype, tensor.site, 0, tensor, "getitem", key=tuple(parts))


def set_item(vm: Recorder, tensor: Tensor, key: Value, value: Value) -> Value:
    gathering = [part for part in _parts(vm, key) if _gathers(part)]
    values = graph.tensors_in(vm, value, sure=False)
    if not gathering:
        op = _op(vm, "setitem")
        if all(_is_whole(part) for part in _parts(vm, key)):  # no view is taken
            is_fill = all(one.shape == () for _, one in values)
            op = replace(op, node="FillBackward3" if is_fill else "torch::autograd::CopyBackwards")
        return writes.write_in_place(vm, op, tensor, {"value": values}, "item", part=_part(tensor, _parts(vm, key)))
    operands = {"indices": graph.tensors_in(vm, Seq(gathering), sure=False), "values": values}
    return writes.write_in_place(vm, _op(vm, "index_put_"), tensor, operands, "item")


def rows(vm: Recorder, tensor: Tensor) -> Seq:
    shape = shapes.reduced(tensor.shape, 0, False)
    return Seq([graph.view(vm, tensor, "unbind", "UnbindBackward0", shape, True) for _ in range(2)], exact=False)
