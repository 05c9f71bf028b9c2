import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bot.app.answering.sandbox import AnalysisStopped, Sandbox, SandboxUnavailable
from bot.app.answering.services import AnalysisRequest
from bot.internal_errors import STRICT
from tests.service import in_sandbox
from tests.service.processes import ROOT, wait_until


@pytest.fixture(scope="module", autouse=True)
def _worker_with_secrets():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.setenv("WEBHOOK_SECRET", "hunter2")
        patch.setenv("ANY_OTHER_NAME", "hunter2")
        patch.setattr(in_sandbox, "counter", ["hunter2"])
        yield


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox(seconds=60, memory_mb=200, with_torch=False)) as sandbox:
        yield sandbox


def reason_for(sandbox, function, *arguments):
    with pytest.raises(AnalysisStopped) as raised:
        sandbox.call(function, *arguments)
    return raised.value.reason


def test_a_child_inherits_neither_the_workers_environment_nor_its_memory(sandbox):
    assert "hunter2" not in sandbox.call(in_sandbox.own_environment).values()
    assert not sandbox.call(in_sandbox.can_see_parents_counter)


def test_every_call_gets_a_fresh_child(sandbox):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: sandbox.call(in_sandbox.count_calls), range(8))) == [1] * 8
    assert not sandbox.call(in_sandbox.torch_is_loaded)


def test_a_diagnosis_crosses_the_boundary(sandbox):
    request = AnalysisRequest("Crash", (("reporter", (ROOT / "demo" / "issue.md").read_text()),))
    assert sandbox.analyse(request).report.detected


def test_the_time_cap_ends_a_child_that_is_busy_in_c():
    with closing(Sandbox(seconds=0.3, memory_mb=200, with_torch=False)) as sandbox:
        assert reason_for(sandbox, in_sandbox.spin) == "time"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_the_memory_cap(sandbox):
    assert reason_for(sandbox, in_sandbox.allocate, 400) == "memory"
    assert sandbox.call(in_sandbox.allocate, 100) == 100 << 20


def test_a_crash_and_an_exception_end_one_call_only(sandbox, caplog):
    assert reason_for(sandbox, os._exit, 1) == "crash"
    assert reason_for(sandbox, int, "a line of source") == "error"
    assert caplog.records[-1].error.startswith("ValueError") and "source" not in caplog.records[-1].error
    assert sandbox.call(abs, -1) == 1


def test_a_reply_may_only_be_data(sandbox):
    assert reason_for(sandbox, in_sandbox.not_plain_data) == "crash"


def test_a_dead_warm_process_is_replaced(sandbox):
    first = sandbox.call(os.getppid)
    os.kill(first, signal.SIGKILL)

    def replacement():
        try:
            return sandbox.call(os.getppid)
        except SandboxUnavailable:  # the job is retried on this, where AnalysisStopped would be posted
            return None

    assert wait_until(replacement, "another warm process") != first


def test_torch_is_loaded_before_the_fork_and_works_after_it():
    with closing(Sandbox(seconds=60, memory_mb=500)) as sandbox:
        assert sandbox.call(in_sandbox.torch_is_loaded)
        assert sandbox.call(in_sandbox.gradient) == [3.0, 3.0]


@pytest.fixture(params=["ImportError", "RuntimeError"])
def broken_torch(request, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text(f"raise {request.param}('libtorch is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return request.param


def test_a_broken_torch_costs_only_the_replay_and_its_error_is_logged(broken_torch, monkeypatch, capfd, caplog):
    monkeypatch.delenv(STRICT)
    with caplog.at_level("INFO", "bot.app.sandbox"), closing(Sandbox(seconds=60, memory_mb=200)) as sandbox:
        assert sandbox.call(abs, -1) == 1
    assert caplog.records[-1].replay is False
    (line,) = [json.loads(line) for line in capfd.readouterr().err.splitlines() if "libtorch is missing" in line]
    assert line["error"].startswith(f"{broken_torch} at torch.py:1")


@pytest.mark.parametrize("broken_torch", ["RuntimeError"], indirect=True)
def test_a_broken_torch_is_fatal_in_strict_mode(broken_torch):
    with closing(Sandbox(seconds=60, memory_mb=200)) as sandbox, pytest.raises(SandboxUnavailable):
        sandbox.wait_until_warm()
