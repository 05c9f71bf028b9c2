"""`trace --fix` as whole processes: how commands are started, patched and ended. Most import no torch."""

import ast
import fcntl
import os
import py_compile
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bot.trace import inside
from bot.trace.rerun import Rerunner, Setup

FIX = [str(Path(sys.executable).with_name("inplace-doctor")), "trace", "--fix"]
PYTHONS = [sys.executable, *os.environ.get("OLD_PYTHONS", "").split()]


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("project", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mode) for path in folder.rglob("*") if path.is_file()}


def test_from_the_crash_to_the_patched_file(project):
    (project / "bot.py").write_bytes(b"def f(x):\r\n    y = x.exp()\r\n    y += 1\r\n    return y\r\n")
    (project / "bot.py").chmod(0o751)
    (project / "train.py").write_text(
        "import torch, bot\nw = torch.randn(3, requires_grad=True)\n"
        "try:\n    while True:\n        print('chatter')\n        bot.f(w).sum().backward()\n"
        "finally:\n    open('checkpoint', 'w')\n"
    )
    before = snapshot(project)
    script = f"{sys.executable} train.py; touch deployed"
    done = subprocess.run([*FIX, "--steps", "2", "--", "sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith("This will run your command several times, each time up to 2 optimizer steps")
    assert "verified: identical" in done.stderr
    assert done.stdout.startswith("--- a/bot.py")
    assert "chatter" not in done.stdout + done.stderr
    patched, mode = (after := snapshot(project)).pop(project / "bot.py")
    assert patched.count(b"\r\n") == 4
    assert b"y = y + 1" in patched or b"x.exp().clone()" in patched
    assert mode == before.pop(project / "bot.py")[1]
    assert after == before
    assert not list((project.parent / "temporary").glob("inplace-doctor*"))


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("arguments", [["main.py"], ["-m", "main"], ["../link/main.py"]])
def test_patched_copies_run_in_place_of_the_files(project, python, arguments, monkeypatch):
    main = """\
import inspect, multiprocessing, os, sys, helper, sitecustomize
def show():
    print("old", helper.WORD, "old" in inspect.getsource(show), os.path.basename(__file__), sys.argv[1:], flush=True)
if __name__ == "__main__":
    show()
    worker = multiprocessing.get_context("spawn").Process(target=show)
    worker.start()
    worker.join()
    sys.exit(os.environ["THEIRS"] == "ran" and 7)
"""
    files = {"main.py": main, "helper.py": "WORD = 'old'\n"}
    for name, text in files.items():
        (project / name).write_text(text)
        py_compile.compile(project / name)
    (project.parent / "link").symlink_to(project)
    (project.parent / "sitecustomize.py").write_text("import os; os.environ['THEIRS'] = 'ran'\n")
    monkeypatch.setenv("PYTHONPATH", str(project.parent))
    before = snapshot(project)
    rerunner = Rerunner([python, *arguments, "-x"], project, project.parent / "temporary", steps=1)
    record = rerunner.run(Setup({name: text.replace("old", "new").encode() for name, text in files.items()}))
    assert record.log.read_text() == "new new True main.py ['-x']\n" * 2
    assert (record.status, record.loaded) == (7, set(files))
    assert snapshot(project) == before


def test_hashes_and_forked_children_repeat(project):
    code = "import os, random; os.fork() and os.wait(); print(hash('a'), random.random())"
    rerunner = Rerunner([sys.executable, "-c", code], project, project.parent / "temporary", steps=1)
    first, second = (rerunner.run(Setup()).log.read_text().splitlines() for _ in range(2))
    assert first == second
    assert len(set(first)) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--", sys.executable, "-c", "pass"], 1, "nothing was traced"),
        (["--", sys.executable, "-c", "raise KeyError('lr')"], 1, "It ended with status 1: KeyError: 'lr'"),
        (["--steps", "0", "--", "true"], 2, "--steps"),
    ],
)
def test_a_command_without_the_error_gets_a_message(project, arguments, status, said):
    done = subprocess.run([*FIX, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout, snapshot(project)) == (status, "", {})
    assert said in done.stderr


def test_steps_need_fix(project):
    done = subprocess.run([*FIX[:-1], "--steps", "2", "--", "touch", "ran"], capture_output=True, text=True)
    assert (done.returncode, done.stderr, snapshot(project)) == (2, "error: --steps needs --fix.\n", {})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_command_ends_with_us(project, number):
    code = "import fcntl, time; f = open('../lock', 'w'); fcntl.flock(f, 2); open('../up', 'w'); time.sleep(999)"
    process = subprocess.Popen([*FIX, "--", sys.executable, "-c", code], stderr=subprocess.PIPE, text=True)
    while not (project.parent / "up").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(number)
    said = process.communicate()[1]
    assert process.returncode == -number
    assert ("Interrupted. No file was changed." in said) == (number != signal.SIGKILL)
    with open(project.parent / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # waits for the command's death


@pytest.mark.parametrize("module", sorted(Path(inside.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_what_runs_inside_needs_only_python_3_6(module):
    nodes = list(ast.walk(ast.parse(module.read_text(), feature_version=(3, 6))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names - {"__future__", "dataclasses"}


def test_a_run_waits_for_each_process_that_is_compared(project):
    code = """if True:
        import glob, json, os, time
        folder = os.path.dirname(glob.glob(os.environ["TMPDIR"] + "/*/running")[0])
        for name in ("quick", "slow"):
            with open(f"{folder}/{name}.events", "w") as file:
                print(json.dumps({"kind": "stopped", "passes": 1, "steps": 0}), file=file)
            time.sleep(0.3 if name == "quick" else 999)
    """
    rerunner = Rerunner([sys.executable, "-c", code], project, project.parent / "temporary", steps=1)
    assert rerunner.run(Setup(goals={"quick": 0, "slow": 0})).processes.keys() == {"quick", "slow"}
