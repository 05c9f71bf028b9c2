"""Samples of matrix products, decompositions, distances and Fourier transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from bot.replay.samples.model import Operand, Sample, complex_, definite, samples, several, unit

if TYPE_CHECKING:
    from collections.abc import Iterator

X = unit(2, 3)
W = unit(3, 4)
ROW = unit(3)
SQUARE = definite(3)


def family() -> Iterator[Sample]:
    yield from _products()
    yield from _decompositions()
    yield from _transforms()


def _products() -> Iterator[Sample]:
    batched = {"input": unit(5, 2, 3), "other": unit(5, 3, 4)}
    yield from samples("matmul linalg.matmul", "input other", higher_rank=batched, input=X, other=W)
    yield from samples("mm", "input mat2", input=X, mat2=W)
    sparse = Operand(((2, 3),), lambda values: values.to_sparse())
    yield from samples("spmm sparse.mm", "input mat2", input=sparse, mat2=W)
    yield from samples("to_dense", "input", "same", input=sparse)
    yield from samples("bmm", "input mat2", input=unit(5, 2, 3), mat2=unit(5, 3, 4))
    yield from samples("mv", "input vec", input=X, vec=ROW)
    yield from samples("dot", "input tensor", input=ROW, tensor=ROW)
    yield from samples("vdot inner kron", "input other", input=ROW, other=ROW)
    yield from samples("outer ger", "input vec2", input=ROW, vec2=ROW)
    yield from samples("cross", "input other dim", "broadcast", input=X, other=X, dim=1)
    yield from samples("linalg.cross", "input other", "broadcast", input=X, other=X)
    yield from samples("addmm(_)", "input mat1 mat2", input=unit(2, 4), mat1=X, mat2=W)
    yield from samples("addmv(_)", "input mat vec", input=unit(2), mat=X, vec=ROW)
    yield from samples("addr(_)", "input vec1 vec2", input=X, vec1=unit(2), vec2=ROW)
    for name, target in (("addbmm(_)", unit(2, 4)), ("baddbmm(_)", unit(5, 2, 4))):
        yield from samples(name, "input batch1 batch2", input=target, batch1=unit(5, 2, 3), batch2=unit(5, 3, 4))
    yield from samples("einsum", "equation operands", equation="ij,jk->ik", operands=several((2, 3), (3, 4)))
    yield from samples("linalg.multi_dot", "tensors", tensors=several((2, 3), (3, 4)))
    yield from samples("tensordot", "a b dims", a=X, b=W, dims=1)
    yield from samples("matrix_power linalg.matrix_power", "input n", "same", input=SQUARE, n=2)
    yield from samples("cdist", "x1 x2 p", x1=X, x2=unit(4, 3))
    yield from samples("pdist", "input p", input=X)
    yield from samples("cosine_similarity", "x1 x2 dim eps", x1=X, x2=X)
    yield from samples("pairwise_distance", "x1 x2 p eps keepdim", x1=X, x2=X)
    yield from samples("trace cov corrcoef", "input", input=SQUARE)


def _decompositions() -> Iterator[Sample]:
    yield from samples(
        "inverse linalg.inv linalg.cholesky cholesky cholesky_inverse matrix_exp linalg.matrix_exp",
        "input",
        "same",
        input=SQUARE,
    )
    yield from samples(
        """det logdet pinverse svd qr linalg.det linalg.pinv linalg.svd linalg.svdvals linalg.qr linalg.eigh
        linalg.eigvalsh linalg.eig linalg.eigvals linalg.matrix_rank linalg.cond slogdet linalg.slogdet""",
        "input",
        input=SQUARE,
    )
    yield from samples("linalg.matrix_norm", "input ord dim keepdim", input=SQUARE)
    yield from samples("linalg.solve", "A B", A=SQUARE, B=W)
    yield from samples("linalg.lstsq", "input b", input=SQUARE, b=W)
    yield from samples("linalg.solve_triangular", "input B", input=SQUARE, B=W, upper=True)
    yield from samples("cholesky_solve", "input input2 upper", "same", input=W, input2=SQUARE)
    yield from samples("triangular_solve", "input A upper", "same", input=W, A=SQUARE)


def _transforms() -> Iterator[Sample]:
    real, spectrum = unit(4, 4), complex_(4, 4)
    yield from samples("fft.fft fft.rfft fft.ihfft", "input n dim norm", input=real)
    yield from samples("fft.ifft fft.irfft fft.hfft", "input n dim norm", input=spectrum)
    yield from samples("fft.fft2 fft.fftn fft.rfft2 fft.rfftn", "input s dim norm", input=real)
    yield from samples("fft.ifft2 fft.ifftn fft.irfft2 fft.irfftn", "input s dim norm", input=spectrum)
    yield from samples("fft.fftshift fft.ifftshift", "input dim", "same", input=real)
    yield from samples(
        "stft",
        "input n_fft hop_length win_length window",
        function=torch.stft,
        input=unit(16),
        n_fft=4,
        window=unit(4),
        return_complex=True,
    )
