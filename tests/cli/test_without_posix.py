"""The commands that Windows has to run, in a Python that lacks the modules and calls that Windows lacks."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "demo"
LAUNCHER = """
import multiprocessing, os, signal, subprocess, sys

sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "gunicorn"]))
for name in ("fork", "killpg", "getuid", "chown", "sched_getaffinity", "O_NOFOLLOW", "O_NONBLOCK"):
    delattr(os, name)
for name in ("SIGHUP", "SIGQUIT", "SIGKILL", "SIGALRM", "SIGPIPE"):
    delattr(signal, name)
multiprocessing.set_start_method("spawn")
from bot.cli import main

main()
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["diagnose", DEMO / "issue.md", "--repo", DEMO / "project"], "located: spotter/model.py:14"),
        (["scan", "project"], "spotter/model.py:14"),
        (["check"], "database"),
        (["setup"], "Pass --url"),
    ],
    ids=["diagnose", "scan", "check", "setup"],
)
def test_it_needs_nothing_that_windows_lacks(arguments, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:9")
    shutil.copytree(DEMO / "project", tmp_path / "project")  # in place, its project would be this whole checkout
    command = [sys.executable, "-c", LAUNCHER, *arguments]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert "Traceback" not in done.stderr
    assert expected in done.stdout + done.stderr
