"""The tracer inside this process."""

import ast
import copy
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from bot.trace import agent
from tests.trace import cases
from tests.trace.cases import error_of, leaf

FAULTY = cases.output_then_augmented_assignment


@pytest.mark.parametrize("name", cases.CASES)
def test_names_the_save_and_every_write(name, mechanism):
    cases.check(agent, name, mechanism)


@pytest.mark.parametrize("python", os.environ.get("OLD_PYTHONS", "").split())
def test_on_an_old_torch(python):
    done = subprocess.run([python, cases.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_file_stands_alone_in_python_3_6_syntax():
    tree = ast.parse(Path(agent.__file__).read_text(), feature_version=(3, 6))
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert imported <= sys.stdlib_module_names - {"__future__", "dataclasses"}


STEPS = [
    "a = a.exp()",
    "b = a.sin()",
    "a = a * b",
    "b = b + 1",
    "c = a[0]",
    "c = b.view(4)",
    "a += 1",
    "b.mul_(2)",
    "c.sub_(1)",
    "a[1] = 0",
    "b.detach().add_(1)",
]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=8), st.sampled_from(["calls", "lines"]))
def test_agrees_with_torch_on_generated_programs(steps, mechanism):
    start = ["x = torch.full((2, 2), 0.1, requires_grad=True)", "a, b, c = x * 1, x * 2, x * 3"]
    lines = [*start, *steps, "(a.sum() + b.sum() + c.sum()).backward()"]

    def outcome(lines):
        names = {"torch": torch}
        try:
            exec(compile("\n".join(lines), "<generated>", "exec"), names)
        except RuntimeError as error:
            return str(error)
        return names["x"].grad.numpy().tobytes()

    plain = outcome(lines)
    with agent.Tracer(mechanism, on_fault=lambda fault: None) as tracer:
        assert outcome(lines) == plain
    assert len(tracer.faults) == isinstance(plain, str)
    for fault in tracer.faults:
        # Each write here adds one to a counter, so torch's message says how many there were.
        now, expected = map(int, agent._DETAILS.search(plain).groups()[2:])
        blamed = [write.stack[-1][1] for write in fault.writes]
        assert len(blamed) == now - expected
        assert all(lines[number - 1] in STEPS[6:] and number > fault.saved.stack[-1][1] for number in blamed)
        assert outcome([line if number not in blamed else "" for number, line in enumerate(lines, 1)]) != plain


def transformer_inference():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    padding = torch.tensor([[False, False, True], [False, False, False]])
    with torch.no_grad():
        return nn.TransformerEncoder(layer, 2).eval()(torch.randn(2, 3, 8), src_key_padding_mask=padding)


def checkpointed(reentrant):
    net, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Tanh()), leaf(4, 3)
    checkpoint(net, x, use_reentrant=reentrant).square().sum().backward()
    return x.grad, net[1].running_mean


def mixed_precision():
    net = nn.Linear(3, 3)
    optimizer, scaler = torch.optim.Adam(net.parameters(), foreach=True), torch.amp.GradScaler("cpu")
    with torch.autocast("cpu"):
        loss = net(torch.randn(4, 3)).relu().sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    return net.weight


def unusual_tensors():
    embedding, lazy = nn.Embedding(5, 3, sparse=True), nn.LazyLinear(2)
    lazy(embedding(torch.tensor([1, 2]))).sum().backward()
    embedding.weight.grad.mul_(2)
    with torch.inference_mode():
        plain = torch.ones(2).add_(1)
    with torch.device("meta"):
        torch.ones(2).add_(1)
    return embedding.weight.grad.to_dense(), plain, pickle.loads(pickle.dumps(copy.deepcopy(lazy))).weight


def function_transforms():
    return torch.vmap(torch.func.grad(lambda x: (x * 2).add_(1).sin().sum()))(torch.randn(2, 3))


def second_derivative():
    x = leaf(3)
    (slope,) = torch.autograd.grad(x.tanh().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.sum(), x)


def scripted_and_traced():
    net, x = nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True)), torch.randn(2, 3)
    return torch.jit.script(net)(x), torch.jit.trace(net, x)(x), torch.fx.symbolic_trace(net)(x)


def wrapped_by_the_program():
    relu, exp = nn.functional.relu, torch.Tensor.exp
    with (
        mock.patch.object(nn.functional, "relu", lambda *args, **kwargs: relu(*args, **kwargs) * 2),
        mock.patch.object(torch.Tensor, "exp", lambda x: exp(x) * 3),
    ):
        return nn.ReLU()(torch.ones(2)).exp()


def calls_seen_by_a_subclass():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    x = torch.ones(2).as_subclass(Logged)
    x += 1
    return len(seen)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "program",
    [
        transformer_inference,
        lambda: checkpointed(True),
        lambda: checkpointed(False),
        mixed_precision,
        unusual_tensors,
        function_transforms,
        second_derivative,
        scripted_and_traced,
        wrapped_by_the_program,
        calls_seen_by_a_subclass,
    ],
)
def test_changes_no_result(program, tracer):
    torch.manual_seed(0)
    plain = program()
    with tracer:
        torch.manual_seed(0)
        traced = program()
    torch.testing.assert_close(traced, plain, rtol=0, atol=0)
    assert not tracer.faults and tracer._watcher.failure is None


def test_looking_for_the_cause_runs_no_checkpoint_again(tracer):
    runs = []

    def block(x):
        runs.append(1)
        return x.sin()

    def program():
        y = leaf(3).exp()
        y += 1
        checkpoint(block, y, use_reentrant=False).sum().backward(retain_graph=True)

    with tracer:
        error_of(program)
    assert tracer.faults[0].writes and len(runs) == 2


def test_a_second_backward_fails_again_and_is_reported_once(tracer):
    with tracer:
        y = leaf(3).exp()
        y += 1
        errors = [error_of(lambda: y.sum().backward(retain_graph=True)) for _ in range(2)]
    assert errors[0] == errors[1] and len(tracer.faults) == 1


def test_other_errors_pass_without_a_report(tracer):
    with tracer, pytest.raises(RuntimeError, match="scalar outputs"):
        leaf(3).exp().backward()
    assert not tracer.faults


@pytest.mark.filterwarnings("ignore")
def test_works_beside_anomaly_mode(tracer):
    with tracer, torch.autograd.detect_anomaly():
        assert "backtrace further above" in error_of(FAULTY)
    assert tracer.faults[0].writes


def test_a_write_it_did_not_see_is_said_and_never_pinned_on_a_look_alike(tracer):
    y, go = None, threading.Event()
    older = threading.Thread(target=lambda: go.wait() and y.add_(1))
    older.start()

    def let_it_write():
        go.set()
        older.join()

    with tracer:
        y, other = leaf(3).exp(), leaf(3).exp()
        other += 1
        let_it_write()
        error_of(y.sum().backward)
    (fault,) = tracer.faults
    assert fault.saved and not fault.writes
    assert fault.notes[0].startswith("The write was not seen")


def test_a_save_before_the_block_is_said_to_be_unseen():
    y = leaf(3).exp()
    with agent.Tracer("calls", on_fault=lambda fault: None) as tracer:
        y += 1
        error_of(y.sum().backward)
    (fault,) = tracer.faults
    assert fault.saved is None and fault.writes and "saved the tensor was not seen" in fault.notes[0]


def test_an_error_of_its_own_stays_out_of_the_program(tracer, monkeypatch):
    plain = error_of(FAULTY)
    monkeypatch.setattr(agent, "_storage", len)
    with tracer:
        assert error_of(FAULTY) == plain
    assert "error of its own (AttributeError)" in tracer.faults[0].notes[-1]


def test_an_error_from_the_programs_signal_handler_is_not_swallowed(tracer, monkeypatch):
    def time_out(*_):
        raise TimeoutError

    x, previous = torch.ones(2), signal.signal(signal.SIGUSR1, time_out)
    monkeypatch.setattr(agent, "_storage", lambda _: signal.raise_signal(signal.SIGUSR1))
    try:
        with pytest.raises(TimeoutError), tracer:
            x += 1
    finally:
        signal.signal(signal.SIGUSR1, previous)
    monkeypatch.undo()
    with agent.Tracer(tracer.mechanism, on_fault=lambda fault: None) as next_cell:
        error_of(FAULTY)
    assert next_cell.faults[0].writes


def test_keeps_no_tensor_alive_and_forgets_dead_storages(tracer):
    with tracer:
        x = torch.ones(3)
        x += 1
        reference = weakref.ref(x)
        for _ in range(500):
            x = torch.ones(3)
            x += 1
        gc.collect(0)
        assert reference() is None
        assert 0 < len(tracer._watcher.log.histories) < 100


def test_leaves_nothing_behind(tracer):
    def state():
        return (
            sys.gettrace(),
            torch._C._len_torch_function_stack(),
            torch.autograd.Variable._execution_engine,
            torch.autograd.function.FunctionCtx.save_for_backward,
            threading.Thread._bootstrap_inner,
            nn.MultiheadAttention.__call__,
        )

    before = state()
    with pytest.raises(RuntimeError), tracer:
        FAULTY()
    assert state() == before


def test_in_a_notebook_it_prints_at_once_even_inside_another_tracer(tracer, capsys):
    with tracer, pytest.raises(RuntimeError), agent.trace() as inner:
        FAULTY()
    assert inner.faults == tracer.faults
    printed = capsys.readouterr().err
    assert "    y += 1  # overwrites\n" in printed and printed.count(agent.HEADER) == 1


def test_a_notebooks_stacks_start_at_the_cell(tracer):
    cell = compile("y = leaf(3).exp()\ny += 1\ny.sum().backward()", "/tmp/ipykernel_7/123.py", "exec")
    with tracer, pytest.raises(RuntimeError):
        exec(cell, {"leaf": leaf})
    assert agent.format_block(tracer.faults[0], "/").endswith("\n  <cell>:2 in <module>\nend of trace\n```")
    assert len(tracer.faults[0].writes[0].stack) == 1


def test_an_unknown_mechanism_is_refused():
    with pytest.raises(ValueError, match="auto, calls, lines"):
        agent.trace("hooks")
