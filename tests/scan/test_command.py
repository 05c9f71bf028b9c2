"""The command, on folders."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from bot.cli.app import build_app
from tests.programs.runner import PROGRAMS, run
from tests.scan.samples import BLOCK, PROJECT, WRITE


def create(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def scan(*arguments):
    return CliRunner().invoke(build_app(["scan"]), ["scan", *map(str, arguments)], catch_exceptions=False)


def found(*arguments):
    return [finding["path"] for finding in json.loads(scan("--format", "json", *arguments).stdout)["findings"]]


@pytest.fixture
def root(tmp_path, monkeypatch):
    create(tmp_path / "project", PROJECT | {".git/HEAD": ""})
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.parametrize("output", ["text", "json", "sarif", "github"])
def test_exit_status(root, output):
    result = scan("--format", output)
    assert (result.exit_code, "models/head.py" in result.stdout) == (1, True)
    result = scan("--format", output, "--torch", "1.9.0+cu111")
    assert (result.exit_code, "models/head.py" in result.stdout) == (0, False)
    assert "No findings in 4 files" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py"], "missing.py does not exist"),
        (["--torch", "latest"], "--torch takes a version"),
        (["--torch", "2"], "--torch takes a version"),
        (["--format", "xml"], "xml"),
        ([".", "../other"], "different projects"),
    ],
)
def test_bad_input(root, arguments, cause):
    create(root.parent, {"other/setup.py": ""})
    result = scan(*arguments)
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)


def test_exclude(root):
    create(root, {"vendor/block.py": BLOCK})
    assert found() == ["models/head.py", "vendor/block.py"]
    create(root, {".github/inplace-doctor.yml": "exclude: [vendor]\n"})
    assert (found(), found("vendor/block.py")) == (["models/head.py"], [])


def test_bad_config_changes_nothing(root):
    create(root, {"vendor/block.py": BLOCK, ".github/inplace-doctor.yml": "exlude: [vendor]\n"})
    result = scan("--fix")
    assert (result.exit_code, "line 1: `exlude`" in result.stderr) == (2, True)
    assert (root / "vendor/block.py").read_text() == BLOCK


def test_file_is_analysed_within_its_project(root, monkeypatch):
    monkeypatch.chdir(root / "models")
    assert found("head.py") == found() == ["models/head.py"]


def test_installed_package_is_scanned_without_its_neighbours(root):
    packages = root / ".venv/lib/site-packages"
    user = "from ours.block import Block\n"
    create(packages, {"ours/__init__.py": user, "ours/block.py": BLOCK, "theirs/block.py": BLOCK})
    assert found(packages / "ours") == ["ours/block.py"]


@pytest.mark.parametrize("name", ["two_residuals_in_one_run", "dropout_in_another_file"])
def test_fix_makes_the_program_run(tmp_path, name):
    script = next(program for program in PROGRAMS if program.name == name).copy_to(tmp_path)
    assert run(script).failed
    result = scan("--fix", tmp_path)
    assert (result.exit_code, "Fixed " in result.stderr) == (0, True)
    assert not run(script).failed
    assert scan(tmp_path).exit_code == 0


def test_fix_leaves_what_needs_review(tmp_path):
    program = next(program for program in PROGRAMS if program.name == "rnn_state_not_detached")
    program.copy_to(tmp_path)
    assert scan("--fix", tmp_path).exit_code == 1
    assert (tmp_path / "program.py").read_bytes() == program.files["program.py"]


def test_fix_stays_within_the_paths(root):
    assert scan("--fix", "models/body.py").exit_code == 1
    assert (root / "models/head.py").read_text() == PROJECT["models/head.py"]


def test_fix_leaves_an_ignored_line(root):
    source = BLOCK.replace(WRITE, f"{WRITE}  # inplace-doctor: ignore")
    create(root, {"block.py": source})
    assert "No findings (1 ignored)" in scan("--fix", "block.py").stderr
    assert (root / "block.py").read_text() == source


def test_fix_refuses_a_read_only_file(root):
    create(root, {"block.py": BLOCK})
    (root / "block.py").chmod(0o444)
    result = scan("--fix")
    assert (result.exit_code, "read-only" in result.stderr) == (2, True)
    assert (root / "models/head.py").read_text() == PROJECT["models/head.py"]


def test_hook_as_a_process(root):
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = shlex.split(hook["entry"])
    command = [Path(sys.executable).with_name(program), *arguments, "train.py", "models/head.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "models/head.py:9" in done.stdout) == (1, True), done.stderr
