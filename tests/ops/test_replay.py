import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.autograd.ops import lookup, probed_releases
from bot.model.kinds import Chain, Error, Kind, Strategy
from bot.replay import overwrite, replay, training, verdict
from bot.rulebook.rules import load_rules
from tests.ops.installed import INSTALLED, installed_ops

OPS = installed_ops()
SAVES = [(op.name, saved, causes) for op in OPS for saved, causes in op.saves.items()]
WRITERS = [op.name for op in OPS if op.result == "inplace"]
VIEWS = [op.name for op in OPS if op.result.startswith("view")]
on_a_probed_release = pytest.mark.skipif(INSTALLED not in probed_releases(), reason="the table has no row for it")


def chain(kind, saver, saved, *writes, needs="input", to_saved=(), to_written=(), tracked=True):
    return Chain(kind, saver, saved, frozenset(needs.split()), to_saved, to_written, writes, tracked)


def here(fault, strategy=None):
    return replay(fault, strategy, INSTALLED, "cpu")


RESIDUAL = chain(Kind.OUTPUT_WRITE, "relu", "result", "add_")
HARMLESS = chain(Kind.OUTPUT_WRITE, "sin", "result", "add_")
SLICE = chain(Kind.VIEW_WRITE, "mul", "input", "setitem", needs="other", to_saved=("getitem",), to_written=("view",))
MASK = chain(Kind.LOOP_WRITE, "masked_fill", "mask", "scatter_")
STEP = chain(Kind.EARLY_STEP, "linear", "weight", "step", needs="input weight bias", tracked=False)
CARRIED = chain(Kind.CARRIED_GRAPH, "gru", "weight", "step", needs="hx weight", tracked=False)
QUEUE = chain(Kind.BUFFER_WRITE, "matmul", "other", "setitem", to_saved=("detach", "t"), tracked=False)
EMA = chain(Kind.PARAMETER_WRITE, "conv2d", "weight", "mul_.scalar", "add_", needs="input weight", tracked=False)
REPAIRED = [
    (RESIDUAL, Strategy.OUT_OF_PLACE),
    (RESIDUAL, Strategy.CLONE_BEFORE_WRITE),
    (chain(Kind.OUTPUT_WRITE, "relu_", "result", "relu_", "add_"), Strategy.CLONE_BEFORE_WRITE),
    (chain(Kind.INPLACE_FLAG, "sigmoid", "result", "dropout_"), Strategy.DROP_FLAG),
    (chain(Kind.INPUT_WRITE, "norm", "input", "div_"), Strategy.OUT_OF_PLACE),
    (chain(Kind.SHAPE_WRITE, "softmax", "result", "unsqueeze_"), Strategy.OUT_OF_PLACE),
    (chain(Kind.INPUT_WRITE, "sin", "input", "logical_not_", "add_"), Strategy.OUT_OF_PLACE),
    (SLICE, Strategy.CLONE_SAVED),
    (SLICE, Strategy.CLONE_BEFORE_WRITE),
    (MASK, Strategy.CLONE_BEFORE_WRITE),
    (MASK, Strategy.OUT_OF_PLACE),
    (STEP, Strategy.DETACH_INPUT),
    (STEP, Strategy.RECOMPUTE),
    (STEP, Strategy.REORDER),
    (STEP, Strategy.BACKWARD_INPUTS),
    (STEP, Strategy.CLONE_SAVED),
    (CARRIED, Strategy.DETACH_CARRIED),
    (QUEUE, Strategy.CLONE_SAVED),
    (EMA, Strategy.REORDER),
]


@pytest.mark.parametrize(("fault", "strategy"), REPAIRED, ids=lambda value: getattr(value, "kind", value))
def test_a_real_fault_and_its_fix_are_confirmed(fault, strategy):
    outcome = here(fault, strategy)
    assert outcome.status == "confirmed"
    assert "with the fix computes the same" in outcome.detail
    assert torch.__version__.startswith(outcome.torch)


def test_of_the_overwritten_saves_only_ddp_has_no_miniature():
    kinds = {kind for kind in Kind if kind.error is Error.OVERWRITTEN_SAVE}
    strategies = {one for rule in load_rules().values() if rule.kind in kinds for one in rule.strategies}
    assert kinds - {fault.kind for fault, _ in REPAIRED} == {Kind.DDP_BROADCAST}
    assert strategies - {strategy for _, strategy in REPAIRED} == {Strategy.NO_BROADCAST}


@pytest.mark.parametrize(
    ("fault", "strategy"),
    [
        (SLICE, Strategy.OUT_OF_PLACE),
        (RESIDUAL, Strategy.REORDER),
        (replace(RESIDUAL, writes=("asin_", "ne_")), Strategy.OUT_OF_PLACE),
        (STEP, Strategy.DROP_FLAG),
        (chain(Kind.BUFFER_WRITE, "batch_norm", "running_mean", "copy_", tracked=False), Strategy.CLONE_SAVED),
    ],
)
def test_a_fix_without_a_counterpart_is_said_to_be_unchecked(fault, strategy):
    outcome = here(fault, strategy)
    assert outcome.status == "confirmed"
    assert "the fix was not replayed" in outcome.detail


@pytest.mark.parametrize(
    "fault",
    [
        HARMLESS,
        chain(Kind.INPUT_WRITE, "mul", "input", "add_"),  # x * constant saves only the constant
        chain(Kind.OUTPUT_WRITE, "sin", "result", "relu_", "add_"),  # the error would be relu_'s, not sin's
        replace(STEP, needs_grad=frozenset({"weight", "bias"})),  # a first layer does not save its weight
        replace(STEP, saver="embedding", needs_grad=frozenset({"weight"})),
        replace(CARRIED, saver="linear", needs_grad=frozenset({"weight"})),
    ],
)
def test_a_chain_that_does_not_fail_is_contradicted(fault):
    outcome = here(fault, Strategy.CLONE_SAVED)
    assert outcome.status == "contradicted"
    assert "does not raise this error" in outcome.detail


def step_merely_moved_later(nets):
    output = nets.forward()
    nets.first_optimizer.zero_grad()
    nets.first_loss(output).backward(retain_graph=True)
    nets.second_optimizer.zero_grad()
    nets.second_loss(output).backward()
    nets.first_optimizer.step()
    nets.second_optimizer.step()


def step_through_data(nets):
    output = nets.forward()
    second_loss = nets.second_loss(output)
    gradients = torch.autograd.grad(nets.first_loss(output), nets.first, retain_graph=True)
    for parameter, gradient in zip(nets.first, gradients, strict=True):
        parameter.data -= nets.first_optimizer.defaults["lr"] * gradient
    nets.second_optimizer.zero_grad()
    second_loss.backward()
    nets.second_optimizer.step()


@pytest.mark.parametrize(
    ("iteration", "words"),
    [
        (step_merely_moved_later, "differs from"),
        (step_through_data, "differs from"),
        (training.REPAIRS[Strategy.DETACH_INPUT][0], "differs from"),  # detaching starves the generator
        (training.REPAIRS[Strategy.RECOMPUTE][0], "differs from"),  # right, but for the new weights
        (partial(training.REPAIRS[Strategy.DETACH_INPUT][0], detach=False), "still does"),
    ],
)
def test_popular_wrong_fixes_are_contradicted(monkeypatch, iteration, words):
    monkeypatch.setitem(training.REPAIRS, Strategy.REORDER, (iteration, training.REPAIRS[Strategy.REORDER][1]))
    outcome = here(STEP, Strategy.REORDER)
    assert outcome.status == "contradicted"
    assert words in outcome.detail


def test_a_rewrite_to_another_op_is_contradicted(monkeypatch):
    monkeypatch.setattr(overwrite, "out_of_place", lambda write: "sub")
    assert here(RESIDUAL, Strategy.OUT_OF_PLACE).status == "contradicted"


def test_the_reference_agrees_with_torchs_own():
    fault = chain(Kind.INPUT_WRITE, "norm", "input", "div_")
    ops = {name: lookup(name, INSTALLED) for name in ("norm", "div_")}
    reference = overwrite.miniature(fault, ops["norm"], ops, Strategy.OUT_OF_PLACE).reference()
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        torch.testing.assert_close(overwrite._run(fault, ops["norm"], ops, None), reference)


@pytest.mark.parametrize(
    ("fault", "version", "device", "words"),
    [
        (replace(RESIDUAL, saved="input"), (1, 9), "cpu", "`relu` saves or aliases differently on torch 1.9"),
        (replace(RESIDUAL, saver="gru"), INSTALLED, "cuda", "`gru` saves or aliases differently on CUDA"),
        (STEP, (1, 4), "cpu", "Before torch 1.5"),
        (chain(Kind.DDP_BROADCAST, "batch_norm", "running_var", "broadcast"), (1, 10), "cuda", "process group"),
        (replace(RESIDUAL, saver=None), INSTALLED, "cpu", "custom Function"),
        (replace(RESIDUAL, saver="load"), INSTALLED, "cpu", "does not support"),
        (replace(RESIDUAL, writes=()), INSTALLED, "cpu", "does not support"),
        (replace(RESIDUAL, writes=("add",)), INSTALLED, "cpu", "does not support"),
        (replace(RESIDUAL, needs_grad=frozenset()), INSTALLED, "cpu", "does not support"),
        (replace(RESIDUAL, views_to_written=("clone",)), INSTALLED, "cpu", "does not support"),
        (replace(HARMLESS, saved="input", views_to_saved=("detach",)), INSTALLED, "cpu", "does not support"),
        (replace(STEP, needs_grad=frozenset({"input"}), views_to_saved=("detach",)), None, None, "does not support"),
        (replace(MASK, writes=("log_",)), INSTALLED, "cpu", "No miniature"),
        # It passes here, but it fails on releases or devices that the report does not rule out.
        (replace(RESIDUAL, saved="input"), None, "cpu", "may differ"),
        (replace(RESIDUAL, saver="gru"), INSTALLED, None, "may differ"),
        (HARMLESS, INSTALLED, "mps", "may differ"),
        (HARMLESS, (9, 0), "cpu", "may differ"),
    ],
)
def test_what_this_torch_cannot_speak_for_is_not_applicable(fault, version, device, words):
    outcome = replay(fault, Strategy.CLONE_SAVED, version, device)
    assert outcome.status == "not-applicable"
    assert words in outcome.detail


@on_a_probed_release
def test_identical_entries_are_replayed_and_the_detail_says_where():
    outcome = replay(RESIDUAL, None, (1, 12), "cuda")
    assert outcome.status == "confirmed"
    assert outcome.detail == (
        f"On torch {outcome.torch} (CPU), a miniature of `relu` followed by `add_` raises this error; "
        "it was not run on torch 1.12 with CUDA."
    )
    assert replay(HARMLESS, None, (1, 12), "cuda").status == "contradicted"
    assert replay(HARMLESS, None, None, None).status == "contradicted"


def test_an_unprobed_installation_contradicts_only_its_own_release(monkeypatch):
    monkeypatch.setattr(verdict, "INSTALLED", "2.99.0")
    assert replay(HARMLESS, None, (2, 1), "cpu").status == "not-applicable"
    assert replay(HARMLESS, None, (2, 99), "cpu").status == "contradicted"


def test_nearly_every_save_in_the_table_is_confirmed():
    outcomes = {
        (saver, saved): here(Chain(Kind.INPUT_WRITE, saver, saved, causes, (), (), ("setitem",), True)).status
        for saver, saved, causes in SAVES
    }
    assert "contradicted" not in outcomes.values()
    assert {saver for (saver, _), status in outcomes.items() if status != "confirmed"} <= {
        *("gru", "rnn"),  # their hx is saved as an item of unbind(), which has an error of its own
        *("sparse.mm", "spmm", "to_dense"),  # a sparse tensor takes no item assignment
    }


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(SAVES),
    st.lists(st.sampled_from(VIEWS), max_size=2),
    st.lists(st.sampled_from(VIEWS), max_size=2),
    st.lists(st.sampled_from(WRITERS), min_size=1, max_size=3) | st.just(["step"]),
    st.booleans(),
    st.sampled_from(Kind),
    st.sampled_from(Strategy),
)
def test_a_true_fault_is_never_contradicted(save, to_saved, to_written, writes, tracked, kind, strategy):
    saver, saved, causes = save
    fault = Chain(kind, saver, saved, causes, tuple(to_saved), tuple(to_written), tuple(writes), tracked)
    assert here(fault, strategy).status != "contradicted"


def test_names_from_outside_are_never_echoed():
    foreign = "@everyone"
    for field in ("saver", "saved"):
        assert foreign not in here(replace(RESIDUAL, **{field: foreign})).detail
    assert foreign not in here(replace(RESIDUAL, writes=(foreign,))).detail
    assert foreign not in replay(RESIDUAL, None, INSTALLED, foreign).detail


def test_replay_neither_needs_nor_changes_the_callers_torch_state():
    state = torch.get_rng_state()
    with torch.inference_mode():
        assert here(replace(RESIDUAL, writes=("dropout_",)), Strategy.DROP_FLAG).status == "confirmed"
    assert torch.equal(torch.get_rng_state(), state)


def test_a_process_forked_after_warm_up_replays_without_importing_more_of_torch():
    program = """
import os, sys
from bot.model.kinds import Chain, Kind, Strategy
from bot.replay import replay, warm_up
warm_up()
if os.fork() == 0:
    loaded = set(sys.modules)
    chain = Chain(Kind.EARLY_STEP, "conv2d", "weight", frozenset({"input"}), (), (), ("step",), False)
    status = replay(chain, Strategy.RECOMPUTE, None, None).status
    print(status, [name for name in set(sys.modules) - loaded if name.startswith("torch")], flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=120)
    assert done.stdout == "confirmed []\n"
