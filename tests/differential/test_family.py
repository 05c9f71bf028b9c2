"""The checkers of all the errors against real torch: which one comes first, and on which line."""

from collections import Counter

import pytest
import torch

from bot.autograd.ops import lookup
from bot.autograd.ops.hidden import KEEP_MORE
from bot.model.kinds import Error
from bot.replay.samples import SAMPLES
from tests.differential import family
from tests.differential.comparison import TORCH, Outcome, compare_many, reduced
from tests.differential.generator import HEADER

PROGRAMS = 300
START = "w = torch.randn(3, 4, requires_grad=True); x = torch.randn(3, 4); e = torch.randn(1, 4).expand(3, 4)"
TWICE = "\ny.sum().backward()\ny.sum().backward()"
INFERRED = "with torch.inference_mode(): i = x * 2\n"


@pytest.fixture(scope="module")
def compared():
    found = compare_many(PROGRAMS, 0, family.programs, family.compare)
    return [one for one in found if one.outcome is not Outcome.DISCARDED]


def test_generated_programs_agree(compared):
    disagreements = [one for one in compared if one.disagrees]
    assert len(disagreements) <= PROGRAMS // 100, "\n".join(
        f"{one.outcome}\n{one.source}{one.detail}"
        for one in (reduced(one, family.compare) for one in disagreements[:3])
    )


def test_every_error_is_generated(compared):
    counts = Counter(one.detail.split()[0] for one in compared)
    assert min(counts[error] for error in Error) >= 4, counts


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("y = w + 1" + TWICE, None),
        ("y = w * 2" + TWICE, "second-backward"),
        ("y = F.dropout(w)" + TWICE, "second-backward"),
        ("y = w.clone(); y[0] = 1" + TWICE, "second-backward"),
        ("y = w.clone(); y[:] = 1" + TWICE, None),
        ("w[0] += 1", "leaf-write"),
        ("w.detach()[0] += 1", None),
        ("w[0] = 1\nw.detach_()", "leaf-write"),
        ("w.requires_grad = False\nw[0] = 1", None),
        ("a, b, c = w * 1\na += 1", "view-write"),
        ("a, b, c = x * 1\na += 1", None),
        ("x.chunk(2)[0].add_(w[:2])", "view-write"),
        ("(w * 1).tensor_split(2)[0].relu_()", None),
        ("y = w * 1; a, b = y.chunk(2)\ny += 1\na * 2", "view-write"),
        ("y = w * 1; a, b = y.chunk(2)\ny += 1\na > 0", None),
        (INFERRED + "i + w", None),
        (INFERRED + "i.detach() * w", "inference-tensor"),
        (INFERRED + "i.clone() * w", None),
        (INFERRED + "i.requires_grad_()", "inference-tensor"),
        (INFERRED + "with torch.no_grad(): i[0] = 1", "inference-tensor"),
        ("@torch.inference_mode()\ndef f(): return x * 2\nf() * w", "inference-tensor"),
        ("with torch.inference_mode(False): i = x * 2\ni * w", None),
        ("e[:, 0] = x[:, 0]", "overlapping-write"),
        ("e[0] = x[0]", None),
        ("e.data.mul_(2)", "overlapping-write"),
        ("e[x > 0] = 1", None),
        ("g = w.exp()[:1].clone().expand(3, 4)\ng[x > 0] = 1\ng.sum().backward()", "overlapping-write"),
        ("q = torch.randn(3, 3)\nq += q.t()", "overlapping-write"),
        ("x[:, 1:] = x[:, :-1]", None),
    ],
)
def test_near_misses(text, error):
    comparison = family.compare("\n".join([*HEADER, START, text, ""]))
    assert comparison.outcome is (Outcome.COMPATIBLE if error else Outcome.BOTH_PASS), comparison.detail
    assert comparison.detail.startswith(error or "none")


def is_freed(sample, operand):
    tensors = sample.tensors()
    tensors[operand] = [one.requires_grad_().clone() for one in tensors[operand]]
    result = sample.main_item(sample.call(tensors))
    result.backward(torch.ones_like(result))
    try:
        result.backward(torch.ones_like(result))
    except RuntimeError:
        return True
    return False


@pytest.mark.filterwarnings("ignore")
def test_the_ops_that_save_more_than_the_table_says():
    ops = {name: op for name in SAMPLES if (op := lookup(name, TORCH)) and op.node and name != "setitem"}
    found = {
        name
        for name, op in ops.items()
        for operand in op.differentiable
        if not any(operand in causes for causes in op.saves.values()) and is_freed(SAMPLES[name], operand)
    }
    assert found == KEEP_MORE
