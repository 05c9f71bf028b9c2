"""Finding an environment, choosing what to read in it, and the commands that do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from bot.cli.diagnose import diagnose
from bot.cli.explain import explain
from bot.diagnosis.environment import with_packages
from bot.model.packages import Package
from bot.source import SourceError, SourceTree
from bot.source.environment import Environment
from tests.packages.support import LAYERS, install, line_of, write_files

BLOCKS = Package("torch-blocks", "1.2.0")


@pytest.mark.parametrize(
    ("site", "named"),
    [
        ("lib/python3.8/site-packages", ""),
        ("lib/python3.8/site-packages", "bin/python"),
        ("lib/python3.8/site-packages", "lib/python3.8/site-packages"),
        ("lib64/python3.12/site-packages", ""),
        ("local/lib/python3.10/dist-packages", "bin/python3"),
        ("Lib/site-packages", "Scripts/python.exe"),
        ("Lib/site-packages", "python.exe"),
        ("vendor", "vendor"),
    ],
)
def test_an_environment_is_named_in_any_of_its_ways(tmp_path, site, named):
    install(tmp_path / site)
    if "python" in Path(named).name:
        (tmp_path / named).parent.mkdir(exist_ok=True)
        (tmp_path / named).symlink_to(sys.executable)
    assert Environment.at(tmp_path / named).package_of("blocks/layers.py") == BLOCKS


@pytest.mark.parametrize(("named", "said"), [("missing", "does not exist"), ("", "is not a"), ("notes", "is not a")])
def test_anything_else_is_refused(tmp_path, named, said):
    (tmp_path / "notes").touch()
    with pytest.raises(SourceError, match=said):
        Environment.at(tmp_path / named)


def test_linked_checkouts_and_system_packages_are_found_and_nothing_is_run(tmp_path):
    install(tmp_path / "base/lib/python3.11/site-packages")
    site = "venv/lib/python3.11/site-packages"
    files = {
        "venv/pyvenv.cfg": f"home = {tmp_path}/base/bin\ninclude-system-site-packages = true\n",
        f"{site}/mine.pth": f"import os; os.mkdir('{tmp_path}/ran')\n{tmp_path}/checkout/src\n",
        f"{site}/my_kit-0.1.dist-info/METADATA": "Name: my-kit\nVersion: 0.1\n",
        f"{site}/my_kit-0.1.dist-info/RECORD": "mine.pth,,\n",
        "checkout/src/kit/__init__.py": f"import os; os.mkdir('{tmp_path}/ran')\n",
    }
    write_files(tmp_path, files)
    environment = Environment.at(tmp_path / "venv")
    assert environment.package_of("blocks/layers.py") == BLOCKS
    assert environment.package_of("kit/__init__.py") == Package("my-kit", "0.1")
    assert not (tmp_path / "ran").exists()


def test_only_packages_that_are_imported_use_torch_and_have_no_summary_are_taken(world):
    uses_torch = dict.fromkeys(("torch", "timm", "unused", "deeper", "own"), "import torch\n")
    texts = {**uses_torch, "plain": "import os\n", "outer": "import torch, deeper\n"}
    write_files(world.site, {f"{name}/__init__.py": text for name, text in texts.items()})
    tree = SourceTree.from_files(
        {"a.py": b"import torch, timm, plain\nfrom outer.x import y\nimport own\n", "own.py": b""}
    )

    def taken(*wanted):
        wider = with_packages(tree, Environment.at(world.venv), wanted)
        assert wider.python_paths == tree.python_paths
        return {path.split("/")[1] for path in wider.installed_paths}

    assert taken() == {"outer", "deeper"}
    assert taken("timm", "..") == {"outer", "deeper", "timm"}


@pytest.fixture
def invoke(world, monkeypatch):
    world.write("argument")
    (world.project / "error.log").write_text(world.log())
    monkeypatch.chdir(world.project)
    app = typer.Typer()
    app.command()(diagnose)
    app.command()(explain)

    def run(*arguments, **variables):
        unset = {"VIRTUAL_ENV": None, "CONDA_PREFIX": None, "GITHUB_API_URL": "http://127.0.0.1:9"}
        return CliRunner().invoke(app, list(map(str, arguments)), env=unset | variables)

    return run


def test_diagnose_reads_the_named_environment_or_else_the_active_one(world, invoke):
    def verdict(*arguments, **variables):
        return json.loads(invoke("diagnose", "error.log", "--format=json", *arguments, **variables).stdout)["verdict"]

    assert verdict() == "unlocated"
    assert verdict(VIRTUAL_ENV=str(world.venv), CONDA_PREFIX="/gone") == "located"
    assert verdict(CONDA_PREFIX=str(world.venv)) == "located"
    assert verdict("--env", world.venv, VIRTUAL_ENV="/gone") == "located"


def test_a_wrong_environment_is_an_error_only_if_it_was_named(invoke):
    named, active = (
        invoke("diagnose", "error.log", "--env", "gone"),
        invoke("diagnose", "error.log", VIRTUAL_ENV="gone"),
    )
    assert (named.exit_code, named.stderr) == (2, "error: --env gone does not exist.\n")
    assert active.exit_code == 0 and "gone does not exist" in active.stderr


def test_apply_leaves_the_package_alone_even_inside_the_repository(world, invoke):
    meaning = world.train(copying=True)
    done = invoke("diagnose", "error.log", "--repo", world.project.parent, "--env", world.venv, "--apply")
    assert "Patched project/train.py." in done.stderr and "+++ b/blocks/layers.py" in done.stdout
    assert (world.site / "blocks/layers.py").read_text() == LAYERS and world.train() == meaning


def test_explain_takes_a_line_of_a_package(world, invoke):
    for path in ("site-packages/blocks/layers.py", "blocks/layers.py", world.site / "blocks/layers.py"):
        done = invoke("explain", f"{path}:{line_of('gate += x')}", "--env", world.venv, "--format=json")
        answer = json.loads(done.stdout)
        assert (answer["outcome"], answer["path"]) == ("confirmed", "site-packages/blocks/layers.py")
        assert "gate = gate + x" in answer["finding"]["dependency"]["upstream"]["diff"]
    assert invoke("explain", "blocks/layers.py:1").exit_code == 2


def test_explain_sees_what_a_package_saves(world, invoke):
    world.write("own_write")
    answers = (invoke("explain", "train.py:10", "--format=json", *env) for env in ((), ("--env", world.venv)))
    assert [json.loads(one.stdout)["outcome"] for one in answers] == ["latent", "confirmed"]


def test_trace_under_pytest_names_the_package_and_both_patches(world):
    world.write("argument")
    (world.project / "test_it.py").write_text("def test_it():\n    import train\n")
    command = [Path(sys.executable).with_name("inplace-doctor"), "trace", "--", sys.executable, "-m", "pytest", "-q"]
    variables = {**os.environ, "PYTHONPATH": str(world.site), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=world.project, env=variables, capture_output=True, text=True, timeout=200)
    assert done.returncode == 1
    assert "+out = shift(h.clone())" in done.stderr and "+++ b/blocks/layers.py" in done.stderr
    written = "written by add_\n  test_it.py:2 in test_it\n  train.py:11 in <module>\n"
    assert f"{written}  site-packages/blocks/layers.py:11 in forward\npackage torch-blocks 1.2.0\n" in done.stderr
    assert "/_pytest/" not in done.stderr and "pluggy" not in done.stderr
