"""Whole commands. Those about the process import no torch, to stay quick."""

import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from bot.cli.trace import trace
from bot.internal_errors import STRICT
from bot.report import parse_report
from bot.trace import agent
from tests.programs.runner import LOOPBACK

CLI = [str(Path(sys.executable).with_name("inplace-doctor")), "trace", "--"]
ALONE = [sys.executable, agent.__file__]
FAULTY = """\
import torch

y = torch.ones(3, requires_grad=True).exp()
y += 1
y.sum().backward()
"""


def run(command, folder, stdin="", **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(
        command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True, timeout=200
    )


def test_prints_the_lines_then_the_patch_then_the_block(tmp_path):
    (tmp_path / "bot.py").write_text("NAME = 'their own bot'\n")
    (tmp_path / "train.py").write_text(FAULTY.replace("\n\n", "\nimport bot; print(bot.NAME)\n"))
    done = run([*CLI, sys.executable, "train.py"], tmp_path)
    assert (done.returncode, done.stdout) == (1, "their own bot\n")
    parts = ["RuntimeError: one of", "Saved by ExpBackward0", "Written by add_", "    y += 1\n", agent.HEADER]
    positions = [done.stderr.index(part) for part in parts]
    assert positions == sorted(positions)
    block = done.stderr[positions[-1] :]
    assert [(stack[-1].path, stack[-1].line) for stack in parse_report(block).traced.writes] == [("train.py", 4)]
    assert str(tmp_path) not in block


@pytest.fixture
def after_a_fault(tmp_path, monkeypatch):
    """Invokes the command as if the user's had failed with status 3."""
    (tmp_path / "train.py").write_text(FAULTY)
    monkeypatch.chdir(tmp_path)
    with agent.Tracer(on_fault=lambda fault: None) as tracer, pytest.raises(RuntimeError):
        exec(compile(FAULTY, str(tmp_path / "train.py"), "exec"), {})
    monkeypatch.setattr(agent, "run", lambda *_: agent.Run(3, tracer.faults, True))
    app = typer.Typer()
    app.command()(trace)
    return lambda: CliRunner().invoke(app, ["python"])


def test_the_working_directory_is_diagnosed_with_the_trace(after_a_fault, monkeypatch):
    from bot.model.diagnosis import Diagnosis, Facts, Finding, Place, Verdict

    def diagnose(report, tree):
        frame = report.traced.writes[0][-1]
        code = tree.text(frame.path).splitlines()[frame.line - 1]
        place = Place(frame.path, frame.line, frame.line, frame.function, code)
        return Diagnosis(Verdict.LOCATED, report, (Finding("write-after-activation", place, place, Facts()),))

    monkeypatch.setattr("bot.doctor.diagnose", diagnose)
    result = after_a_fault()
    assert (result.exit_code, result.stdout) == (3, "")
    assert "train.py:4 overwrites" in result.stderr


def test_a_failing_analysis_costs_neither_the_block_nor_the_status(after_a_fault, monkeypatch):
    monkeypatch.delenv(STRICT)
    monkeypatch.setattr("bot.doctor.diagnose", lambda *_: 1 / 0)
    result = after_a_fault()
    assert result.exit_code == 3 and "No patch" in result.stderr and agent.FOOTER in result.stderr


def test_a_failing_analysis_is_raised_in_strict_mode_after_the_block(after_a_fault, monkeypatch):
    monkeypatch.setattr("bot.doctor.diagnose", lambda *_: 1 / 0)
    result = after_a_fault()
    assert isinstance(result.exception, ZeroDivisionError) and agent.FOOTER in result.stderr


def test_torchrun_children_under_a_renamed_copy(tmp_path):
    shutil.copy(agent.__file__, tmp_path / "doctor (1).py")
    (tmp_path / "train.py").write_text(
        "import torch\n"
        "torch.distributed.init_process_group('gloo')\n"
        "net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 3))\n"
        "y = net(torch.ones(2, 3)).exp()\n"
        "y += 1\n"
        "y.sum().backward()\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = run([sys.executable, "doctor (1).py", *torchrun, "train.py"], tmp_path, GLOO_SOCKET_IFNAME=LOOPBACK)
    assert done.returncode == 1 and done.stderr.count(agent.HEADER) == 1, done.stderr
    assert "written by add_\n  train.py:5 in <module>\n" in done.stderr


@pytest.mark.parametrize("arguments", [["show.py"], ["-m", "show"]])
def test_the_program_sees_what_it_would_see_untraced(arguments, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys\nsys.customised = VALUE = 7\n")
    (tmp_path / "show.py").write_text(
        "import sys; print(sys.customised); import sitecustomize\n"
        "print(sys.argv, sys.path, __name__, sitecustomize.VALUE, input(), {'torch', 'bot'} & set(sys.modules))\n"
        "print('warned', file=sys.stderr)\n"
        "sys.exit(42)\n"
    )
    command = [sys.executable, *arguments, "--help", "--", "a b"]
    plain, traced = (run(c, tmp_path, "typed", PYTHONPATH=str(tmp_path / "site")) for c in (command, CLI + command))
    assert (traced.returncode, traced.stdout) == (42, plain.stdout)
    assert traced.stderr.startswith("warned\n") and "nothing was traced" in traced.stderr


WAITING = """\
import signal, sys, time
got = []
signal.signal(signal.{0}, lambda *_: got.append(1))
print("ready", flush=True)
deadline = time.monotonic() + 30
while not got and time.monotonic() < deadline:
    time.sleep(0.01)
time.sleep(0.2)
sys.exit(10 + len(got))
"""


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and the commands would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1"])
def test_signals_reach_the_command(name):
    command = [*ALONE, "-c", WAITING.format(name)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == 11


def test_ctrl_c_at_a_terminal_arrives_once():
    ours, theirs = pty.openpty()
    take_terminal = (
        "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [sys.executable, "-c", take_terminal, *ALONE, "-c", WAITING.format("SIGINT")]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        os.write(ours, b"\x03")
        assert process.wait(60) == 11
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_death_by_a_signal_is_passed_on(number, tmp_path):
    done = run([*ALONE, "-c", f"import os; os.kill(os.getpid(), {int(number)})"], tmp_path, TMPDIR=str(tmp_path))
    assert done.returncode == -number
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [("./missing", 127, "cannot run ./missing: No such file"), ("train.py", 127, "python train.py")],
)
def test_a_command_that_cannot_start_is_named(command, status, said, tmp_path):
    done = run([*CLI, command], tmp_path)
    assert done.returncode == status and said in done.stderr
