"""The analysis against real torch. benchmarks/differential.py is the long run."""

import pytest

from bot.autograd import writes
from tests.differential.comparison import FAILS_ON_TORCH, Outcome, compare, compare_many, reduced
from tests.differential.generator import HEADER

PROGRAMS = 300


def program(text):
    start = ["x = torch.randn(3, 4, requires_grad=True)", "batch = torch.randn(2, 3, 4, requires_grad=True)"]
    return "\n".join([*HEADER, *start, *text.split("; "), "loss.sum().backward()", ""])


@pytest.fixture(scope="module")
def compared():
    return [one for one in compare_many(PROGRAMS, 0) if one.outcome is not Outcome.DISCARDED]


def test_generated_programs_agree(compared):
    disagreements = [one for one in compared if one.disagrees]
    assert len(disagreements) <= PROGRAMS // 100, "\n".join(
        f"{one.outcome}\n{one.source}{one.detail}" for one in map(reduced, disagreements[:3])
    )


def test_generated_programs_fail_and_pass_in_like_numbers(compared):
    assert len({one.source for one in compared}) == PROGRAMS
    assert 1 / 3 <= sum(one.outcome in FAILS_ON_TORCH for one in compared) / PROGRAMS <= 2 / 3


def test_most_messages_are_exact(compared):
    failing = [one for one in compared if one.outcome in FAILS_ON_TORCH]
    assert sum(one.outcome is Outcome.EXACT for one in failing) >= 0.8 * len(failing)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("y = x * 1; loss = y @ y.t(); y += 1", id="the second factor is unpacked first"),
        pytest.param("y = nn.Linear(4, 4)(batch); loss = y.sin(); y += 1", id="linear gives a view above rank 2"),
        pytest.param("y = nn.Linear(4, 4)(batch).relu_(); loss = y * 2; y += 1", id="result saved on a view"),
        pytest.param("y = nn.Linear(4, 4, bias=False)(x); loss = y.sin(); y.detach().zero_()", id="no bias"),
        pytest.param("y = batch * 1; loss = y @ batch.transpose(1, 2); y += 1", id="batched product"),
        pytest.param("y = torch.randn(4); loss = x @ y; y += 1", id="product with a vector"),
        pytest.param("y = x * 1; loss = nn.Conv1d(3, 3, 1)(y); y += 1", id="convolution without a batch"),
        pytest.param("y = nn.GRUCell(4, 4)(x); loss = y.sin(); y += 1", id="a cell writes its own result"),
        pytest.param("y = x * 1; loss = F.linear(y, y); y += 1", id="without a bias the weight comes first"),
        pytest.param("y = x * 1; loss = y.sin(); y += 1; y.unsqueeze_(0)", id="a second write changes the shape"),
        pytest.param("y = (x * 1).t().contiguous(); loss = y.sin(); nn.init.zeros_(y)", id="initialiser on a copy"),
        pytest.param("y = (x * 1).detach(); loss = x * y; y -= x", id="a detached tensor gets a node"),
        pytest.param("y = x * 1; loss = y.sin(); y[...] = 1", id="filling the whole tensor"),
    ],
)
def test_message_of_composite_op(text):
    comparison = compare(program(text))
    assert comparison.outcome in (Outcome.EXACT, Outcome.COMPATIBLE), comparison.detail


def test_linear_saves_a_copy_of_a_permuted_batch():
    source = program("y = (batch * 1).transpose(0, 1); loss = nn.Linear(4, 4)(y); y += 1")
    assert compare(source).outcome is Outcome.BOTH_PASS
    assert compare(source.replace("randn(2, 3, 4", "randn(1, 3, 4")).outcome in (Outcome.EXACT, Outcome.COMPATIBLE)


def test_another_error_is_discarded():
    assert compare(program("x += 1; loss = x")).outcome is Outcome.DISCARDED


def test_a_faulty_analysis_is_caught_and_reduced(monkeypatch):
    source = program("unused = x.cos(); loss = x.exp(); loss += 1")
    assert compare(source).outcome is Outcome.EXACT
    bump = writes.bump

    def bump_twice(*arguments):
        bump(*arguments)
        return bump(*arguments)

    monkeypatch.setattr(writes, "bump", bump_twice)
    shortest = reduced(compare(source))
    assert shortest.outcome is Outcome.WRONG_MESSAGE
    assert "unused" not in shortest.source
