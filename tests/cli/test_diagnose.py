import json
import os
import pty
import re
import subprocess
import sys

import pytest

from bot import __version__
from bot.rulebook.rules import load_rules
from tests.render.samples import FIXED, MESSAGE, SOURCE

HEAVY = {"rich", "github", "flask", "dbos", "torch", "requests", "sqlalchemy"}


def imported(done):
    return set(re.findall(r"\| +(\w+)$", done.stderr.decode(), re.MULTILINE))


def test_json_from_stdin_imports_nothing_heavy(cli):
    arguments = ("diagnose", "-", "--repo", ".", "--format", "json")
    done = cli(*arguments, stdin=MESSAGE.encode("utf-16"), module="bot.cli", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    assert json.loads(done.stdout)["report"]["shape"] == [8, 64]
    assert "typer" in imported(done) and not imported(done) & HEAVY


@pytest.mark.parametrize(("option", "text"), [("--help", "diagnose"), ("--version", __version__)])
def test_start_up_imports_nothing_heavy(cli, option, text):
    done = cli(option, module="bot.cli", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and text in done.stdout.decode()
    assert "typer" in imported(done) and not imported(done) & {*HEAVY, "jinja2", "regex"}


def test_a_file_is_diagnosed_against_the_current_folder_and_a_pipe_gets_plain_text(cli, project):
    done = cli("diagnose", "error.log", "--replay")
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"located: models/net.py:4") and b"\x1b" not in done.stdout
    assert b"A replay confirmed the fault" in b" ".join(done.stdout.split())
    assert (project / "models/net.py").read_bytes() == SOURCE


@pytest.mark.parametrize(("settings", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(cli, settings, coloured):
    reader, terminal = pty.openpty()
    cli("diagnose", "error.log", stdout=terminal, TERM="xterm", **settings)
    shown = os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)
    assert b"located" in shown
    assert bool(re.search(rb"\x1b\[(\d;)?3\dm", shown)) == coloured


def test_the_error_may_be_in_the_title_alone(cli):
    assert cli("diagnose", "-", "--title", MESSAGE, "--format", "markdown").stdout.startswith(b"**`models/net.py:4`")


def test_another_crash_is_not_lost_in_the_pipe(cli):
    log = b'Traceback (most recent call last):\n  File "a.py", line 1\nModuleNotFoundError: No module named x\x1b[2J\n'
    done = cli("diagnose", "-", stdin=log)
    assert b"ModuleNotFoundError: No module named x" in done.stderr and b"\x1b" not in done.stderr


def test_an_unrelated_report_is_an_answer(cli):
    done = cli("diagnose", "-", stdin=b"How do I install this?")
    assert done.returncode == 0 and done.stdout.startswith(b"not-detected")


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["missing\x1b.log"], b"", "missing\\x1b.log is not a file"),
        (["models"], b"", "cannot read models"),
        (["-"], b" \n", "standard input is empty"),
        (["-"], b"\x89PNG\r\n", "is an image"),
        (["error.log", "--repo", "nowhere"], b"", "nowhere does not exist"),
        (["acme/models#1", "--apply"], b"", "--apply needs a checkout"),
        (["error.log", "--format", "xml"], b"", "xml"),
    ],
)
def test_unusable_input(cli, arguments, stdin, cause):
    done = cli("diagnose", *arguments, stdin=stdin)
    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr.decode()


def test_the_diff_is_exact_bytes_in_any_locale(cli, project):
    def odd(source):
        return source.replace(b"return out", b"return out  # caf\xe9").replace(b"\n", b"\r\n")

    (project / "models/net.py").write_bytes(odd(SOURCE))
    diff = cli("diagnose", "error.log", "--format", "diff", PYTHONIOENCODING="ascii").stdout
    subprocess.run(["git", "apply"], input=diff, cwd=project, check=True, capture_output=True)
    assert (project / "models/net.py").read_bytes() == odd(FIXED)


def test_apply_says_when_a_fix_needs_review(cli, project):
    done = cli("diagnose", "error.log", "--apply", "--format", "json", TOY_REVIEW="1")
    assert json.loads(done.stdout)["verdict"] == "located"
    assert (project / "models/net.py").read_bytes() == FIXED
    assert b"needs review" in done.stderr and b"critic" in done.stderr


def test_a_suspect_is_never_patched(cli, project):
    done = cli("diagnose", "error.log", "--apply", "--format", "diff", TOY_VERDICT="suspects")
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"Nothing was changed: the verdict is suspects" in done.stderr
    assert (project / "models/net.py").read_bytes() == SOURCE


def test_excluded_paths_are_not_read(cli, project):
    (project / ".github").mkdir()
    (project / ".github/inplace-doctor.yml").write_text("exclude: [models]\ncoment: always\n")
    done = cli("diagnose", "error.log")
    assert done.stdout.startswith(b"unlocated") and b"no Python files" in done.stdout
    assert b"line 2: `coment`" in done.stderr


def test_a_closed_pipe_is_no_crash(cli):
    reader, writer = os.pipe()
    os.close(reader)
    done = cli("diagnose", "error.log", "--format", "json", stdout=writer)
    os.close(writer)
    assert done.stderr == b""


def test_rules(cli):
    listing = cli("rules").stdout.decode()
    assert all(rule in listing for rule in load_rules())
    assert b"This fails:" in cli("rules", "write-after-activation").stdout
    unknown = cli("rules", "write-after-activaton")
    assert unknown.returncode == 2 and b"Did you mean write-after-activation?" in unknown.stderr


def test_trace_leaves_options_to_the_users_command(cli):
    done = cli("trace", sys.executable, "-c", "import sys; print(sys.argv[1:]); sys.exit(3)", "--help")
    assert (done.returncode, done.stdout) == (3, b"['--help']\n")
