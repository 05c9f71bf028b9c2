"""Samples of arithmetic, comparisons, fills and reductions."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import torch

from bot.replay.samples.model import Sample, above_one, complex_, index, mask, samples, signed, unit

if TYPE_CHECKING:
    from collections.abc import Iterator

X = unit(2, 3)
ROW = unit(3)


def family() -> Iterator[Sample]:
    yield from _unary()
    yield from _binary()
    yield from _fills()
    yield from _reductions()


def _unary() -> Iterator[Sample]:
    yield from samples(
        """abs(_) absolute(_) neg(_) negative(_) sign(_) sgn(_) ceil(_) floor(_) round(_) trunc(_) fix(_) frac(_)
        exp(_) exp2(_) expm1(_) square(_) sin(_) cos(_) tan(_) sinh(_) cosh(_) tanh(_) sigmoid(_) sinc(_) atan(_)
        arctan(_) asinh(_) arcsinh(_) erf(_) erfc(_) deg2rad(_) rad2deg(_) i0 clone isnan isinf isfinite isneginf
        isposinf isreal signbit logical_not(_) special.expit special.erf special.erfc special.expm1 special.i0e
        special.i1 special.ndtr special.log_ndtr""",
        "input",
        "same",
        input=signed(2, 3),
    )
    yield from samples(
        """log(_) log2(_) log10(_) log1p(_) sqrt(_) rsqrt(_) reciprocal(_) asin(_) arcsin(_) acos(_) arccos(_) atanh(_)
        arctanh(_) erfinv(_) lgamma(_) digamma(_) special.gammaln special.digamma special.entr special.erfinv
        special.log1p special.ndtri poisson""",
        "input",
        "same",
        input=X,
    )
    yield from samples("acosh(_) arccosh(_)", "input", "same", input=above_one(2, 3))
    yield from samples("bitwise_not(_)", "input", "same", input=mask(2, 3))
    yield from samples("angle conj_physical", "input", "same", input=complex_(2, 3))
    yield from samples("bernoulli", "input", "same", input=X)
    yield from samples("logit(_) special.logit", "input eps", "same", input=X)
    yield from samples("nan_to_num(_)", "input nan posinf neginf", "same", input=X)
    yield from samples("mvlgamma", "input p", "same", input=X, p=1)
    yield from samples("polygamma", "n input", "same", n=1, input=X)
    yield from samples("clamp(_) clip(_)", "input min max", "same", input=signed(2, 3), min=X, max=above_one(2, 3))
    yield from samples("clamp(_).scalar clip(_).scalar", "input min max", "same", input=X, min=0.3, max=0.7)
    yield from samples("clamp_min(_)", "input min", "same", input=X, min=X)
    yield from samples("clamp_max(_)", "input max", "same", input=X, max=X)
    yield from samples("clamp_min(_).scalar", "input min", "same", input=X, min=0.5)
    yield from samples("clamp_max(_).scalar", "input max", "same", input=X, max=0.5)
    yield from samples("renorm(_)", "input p dim maxnorm", "same", input=X, p=2, dim=0, maxnorm=0.5)


def _binary() -> Iterator[Sample]:
    arithmetic = """add(_) sub(_) subtract(_) mul(_) multiply(_) div(_) divide(_) true_divide(_) floor_divide(_)
        remainder(_) fmod(_) rsub xlogy(_) copysign"""
    comparisons = "eq(_) ne(_) lt(_) le(_) gt(_) ge(_) not_equal less less_equal greater greater_equal"
    yield from samples(
        f"""{arithmetic} {comparisons} atan2(_) arctan2 hypot(_) maximum minimum fmax fmin max.other min.other logaddexp
        logaddexp2 isclose logical_and(_) logical_or(_) logical_xor(_) special.xlogy special.xlog1py""",
        "input other",
        "broadcast",
        input=X,
        other=ROW,
    )
    scalars = " ".join(f"{name}.scalar" for name in arithmetic.split())
    yield from samples(scalars, "input other", "same", input=X, other=0.3)
    yield from samples("pow(_) float_power", "input exponent", "broadcast", input=X, exponent=ROW)
    yield from samples("pow(_).scalar", "input exponent", "same", input=X, exponent=2)
    yield from samples("pow.rscalar", "input exponent", "same", function=operator.pow, input=2, exponent=X)
    for name, function in (
        ("add", operator.add),
        ("sub", operator.sub),
        ("mul", operator.mul),
        ("div", operator.truediv),
    ):
        yield from samples(f"{name}.rscalar", "input other", "same", function=function, input=2, other=X)
    bitwise = "bitwise_and(_) bitwise_or(_) bitwise_xor(_)"
    yield from samples(bitwise, "input other", "broadcast", input=mask(2, 3), other=mask(3))
    shifts = "bitwise_left_shift bitwise_right_shift"
    yield from samples(shifts, "input other", "broadcast", input=index(2, 3), other=index(3))
    yield from samples("heaviside", "input values", "broadcast", input=X, values=ROW)
    yield from samples("lerp(_)", "input end weight", "broadcast", input=X, end=ROW, weight=ROW)
    yield from samples("addcmul(_) addcdiv(_)", "input tensor1 tensor2", "broadcast", input=X, tensor1=X, tensor2=ROW)
    yield from samples("where", "condition input other", "broadcast", condition=mask(3), input=X, other=ROW)
    yield from samples(
        "where.method",
        "input condition other",
        "broadcast",
        function=torch.Tensor.where,
        input=X,
        condition=mask(3),
        other=ROW,
    )
    yield from samples("complex", "real imag", "broadcast", real=X, imag=X)
    yield from samples("polar", "abs angle", "broadcast", abs=X, angle=X)
    yield from samples("normal", "mean std", "broadcast", mean=X, std=X)
    yield from samples("isin", "elements test_elements", "same", elements=X, test_elements=ROW)
    yield from samples("bucketize", "input boundaries", "same", input=X, boundaries=unit(1))
    yield from samples("searchsorted", "sorted_sequence input", sorted_sequence=unit(1), input=X)


def _fills() -> Iterator[Sample]:
    yield from samples("zero_ ones_ zeros_ eye_", "input", "same", input=X)
    yield from samples("fill_", "input value", "same", input=X, value=unit())
    yield from samples("fill_.scalar", "input value", "same", input=X, value=0.5)
    yield from samples("constant_", "input val", "same", input=X, val=0.5)
    yield from samples("fill_diagonal_", "input fill_value wrap", "same", input=X, fill_value=0.5)
    yield from samples("copy_", "input src non_blocking", "same", input=X, src=ROW)
    yield from samples("uniform_", "input from to", "same", input=X)
    yield from samples("random_", "input from to", "same", input=X)
    yield from samples("normal_ log_normal_", "input mean std", "same", input=X)
    yield from samples("trunc_normal_", "input mean std a b", "same", input=X)
    yield from samples("bernoulli_ geometric_", "input p", "same", input=X, p=0.5)
    yield from samples("exponential_", "input lambd", "same", input=X)
    yield from samples("cauchy_", "input median sigma", "same", input=X)
    yield from samples("xavier_uniform_ xavier_normal_ orthogonal_", "input gain", "same", input=X)
    yield from samples("kaiming_uniform_ kaiming_normal_", "input a mode nonlinearity", "same", input=X)


def _reductions() -> Iterator[Sample]:
    yield from samples(
        "sum nansum mean nanmean prod amax amin logsumexp special.logsumexp argmax argmin all any",
        "input dim keepdim",
        "reduce",
        input=X,
        dim=1,
    )
    yield from samples("max min median nanmedian", "input", "reduce", input=X)
    yield from samples(
        "max.dim min.dim median.dim nanmedian.dim mode", "input dim keepdim", "reduce", input=X, dim=1, keepdim=False
    )
    yield from samples("std var std_mean var_mean", "input dim unbiased keepdim", "reduce", input=X, dim=1)
    yield from samples("count_nonzero", "input dim", "reduce", input=X, dim=1)
    yield from samples("norm", "input p dim keepdim", "reduce", input=X, p=2, dim=1)
    yield from samples("linalg.norm linalg.vector_norm", "input ord dim keepdim", "reduce", input=X, ord=2, dim=1)
    yield from samples("kthvalue", "input k dim keepdim", input=X, k=1, dim=1)
    yield from samples("quantile nanquantile", "input q dim keepdim", input=X, q=0.5, dim=1)
    yield from samples("cumsum(_) cumprod(_) logcumsumexp cummax cummin", "input dim", "same", input=X, dim=1)
    yield from samples("sort argsort", "input dim descending", "same", input=X)
    yield from samples("msort", "input", "same", input=X)
    yield from samples("topk", "input k dim largest sorted", input=X, k=2)
    yield from samples("diff", "input n dim", input=X)
    yield from samples("trapz trapezoid", "y x", y=X, x=X)
    yield from samples("dist", "input other p", input=X, other=X)
    yield from samples("nonzero argwhere", "input", input=X)
    yield from samples("multinomial", "input num_samples replacement", input=X, num_samples=1)
    yield from samples("histc", "input bins min max", input=X)
    yield from samples("bincount", "input weights minlength", input=index(4))
    yield from samples("unique", "input sorted return_inverse return_counts dim", input=index(4))
    yield from samples("unique_consecutive", "input return_inverse return_counts dim", input=index(4))
