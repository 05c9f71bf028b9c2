"""Samples of views, copies in another layout, and indexing."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import torch

from bot.replay.samples.model import Operand, Sample, complex_, index, mask, samples, several, spread, unit

if TYPE_CHECKING:
    from collections.abc import Iterator

X = unit(2, 3)
PAIR = several((2, 3), (2, 3))
STRIDED = {"input": Operand(((3, 2),), lambda values: values.t())}


def family() -> Iterator[Sample]:
    yield from _views()
    yield from _copies()
    yield from _indexing()


def _views() -> Iterator[Sample]:
    yield from samples("view", "input shape", input=X, shape=(3, 2))
    yield from samples("view_as", "input other", input=X, other=unit(3, 2))
    yield from samples("reshape", "input shape", copying=STRIDED, input=X, shape=(6,))
    yield from samples("reshape_as", "input other", copying=STRIDED, input=X, other=unit(6))
    yield from samples("flatten", "input start_dim end_dim", copying=STRIDED, input=X)
    yield from samples("ravel", "input", copying=STRIDED, input=X)
    yield from samples("contiguous", "input", "same", copying=STRIDED, input=X)
    double = {"other": Operand(((3,),), lambda values: values.double())}
    yield from samples("type_as", "input other", "same", copying=double, input=X, other=unit(3))
    yield from samples("unflatten", "input dim sizes", input=X, dim=1, sizes=(3, 1))
    yield from samples("t(_) adjoint", "input", input=X)
    for name in ("T", "mT", "H", "mH"):
        yield from samples(name, "input", function=operator.attrgetter(name), input=X)
    yield from samples("transpose(_) swapdims(_)", "input dim0 dim1", input=X, dim0=0, dim1=1)
    yield from samples("swapaxes(_)", "input axis0 axis1", input=X, axis0=0, axis1=1)
    yield from samples("permute", "input dims", input=X, dims=(1, 0))
    yield from samples("movedim moveaxis", "input source destination", input=X, source=0, destination=1)
    yield from samples("squeeze(_)", "input dim", input=unit(2, 1, 3), dim=1)
    yield from samples("unsqueeze(_)", "input dim", input=X, dim=0)
    yield from samples("atleast_1d atleast_2d atleast_3d", "input", input=unit())
    yield from samples("expand broadcast_to", "input size", input=X, size=(2, 2, 3))
    yield from samples("expand_as", "input other", input=X, other=unit(2, 2, 3))
    yield from samples("narrow", "input dim start length", input=X, dim=1, start=0, length=2)
    yield from samples("select", "input dim index", input=X, dim=0, index=1)
    yield from samples("diagonal", "input offset dim1 dim2", input=X)
    yield from samples("as_strided(_)", "input size stride storage_offset", input=X, size=(2, 2), stride=(1, 2))
    yield from samples(
        "unfold.method", "input dimension size step", function=torch.Tensor.unfold, input=X, dimension=1, size=1, step=2
    )
    yield from samples("detach", "input", "same", input=X)
    yield from samples("real imag conj", "input", "same", input=complex_(2, 3))
    yield from samples("view_as_real", "input", input=complex_(2, 3))
    yield from samples("view_as_complex", "input", input=unit(3, 2))
    yield from samples("chunk", "input chunks dim", sequence=True, input=X, chunks=2)
    yield from samples("split", "input split_size_or_sections dim", sequence=True, input=X, split_size_or_sections=1)
    yield from samples("split_with_sizes", "input split_sizes dim", sequence=True, input=X, split_sizes=(1, 1))
    yield from samples("tensor_split", "input sections dim", sequence=True, input=X, sections=2)
    yield from samples("hsplit vsplit dsplit", "input sections", sequence=True, input=unit(2, 2, 2), sections=2)
    yield from samples("unbind", "input dim", sequence=True, input=X)
    yield from samples("meshgrid", "tensors", sequence=True, tensors=several((2,), (3,)))
    yield from samples(
        "broadcast_tensors",
        "tensors",
        function=spread("broadcast_tensors"),
        sequence=True,
        tensors=several((3,), (2, 3)),
    )


def _copies() -> Iterator[Sample]:
    yield from samples("cat concat concatenate stack", "tensors dim", tensors=PAIR, dim=0)
    yield from samples("hstack vstack dstack column_stack row_stack", "tensors", tensors=PAIR)
    yield from samples("block_diag", "tensors", function=spread("block_diag"), tensors=PAIR)
    yield from samples(
        "pad_sequence", "sequences batch_first padding_value", function=torch.nn.utils.rnn.pad_sequence, sequences=PAIR
    )
    yield from samples("repeat", "input repeats", input=X, repeats=(2, 1))
    yield from samples("tile", "input dims", input=X, dims=(2, 1))
    yield from samples("repeat_interleave", "input repeats dim", input=X, repeats=2, dim=0)
    yield from samples("flip", "input dims", "same", input=X, dims=(0,))
    yield from samples("fliplr flipud", "input", "same", input=X)
    yield from samples("roll", "input shifts dims", "same", input=X, shifts=1, dims=1)
    yield from samples("rot90", "input k dims", input=X, k=1, dims=(0, 1))
    yield from samples("tril(_) triu(_)", "input diagonal", "same", input=X)
    yield from samples("diag", "input diagonal", input=unit(3))
    yield from samples("diagflat", "input offset", input=unit(3))
    yield from samples("diag_embed", "input offset dim1 dim2", input=X)
    yield from samples("one_hot", "input num_classes", input=index(4))


def _assign_row(target: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    target[0] = value
    return target


def _indexing() -> Iterator[Sample]:
    yield from samples("getitem", "input", function=lambda tensor: tensor[:, 1:], input=X)
    yield from samples("index", "input index", function=operator.getitem, input=X, index=index(4))
    yield from samples("setitem", "input value", "same", function=_assign_row, input=X, value=unit(3))
    rows = Operand(((1,),), lambda values: values.long(), is_list=True)
    yield from samples("index_put(_)", "input indices values accumulate", "same", input=X, indices=rows, values=unit(3))
    along: dict[str, Any] = {"input": X, "dim": 0, "index": index(2)}
    yield from samples("index_select", "input dim index", **along)
    yield from samples("index_add(_) index_copy(_)", "input dim index source", "same", **along, source=X)
    yield from samples("index_fill(_)", "input dim index value", "same", **along, value=unit())
    each: dict[str, Any] = {"input": X, "dim": 1, "index": index(2, 3)}
    yield from samples("gather", "input dim index", **each)
    yield from samples("scatter(_) scatter_add(_)", "input dim index src", "same", **each, src=X)
    yield from samples("scatter_reduce(_)", "input dim index src reduce", "same", **each, src=X, reduce="sum")
    yield from samples("take", "input index", input=X, index=index(4))
    yield from samples("take_along_dim", "input indices dim", input=X, indices=index(2, 2), dim=1)
    yield from samples("put_", "input index source accumulate", "same", input=X, index=index(2), source=unit(2))
    yield from samples("masked_select", "input mask", input=X, mask=mask(2, 3))
    yield from samples("masked_fill(_)", "input mask value", "same", input=X, mask=mask(2, 3), value=unit())
    yield from samples("masked_scatter(_)", "input mask source", "same", input=X, mask=mask(2, 3), source=X)
