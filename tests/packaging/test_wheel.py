import json
import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from bot.rulebook.rules import load_rules
from tests.packaging.write_readme import ROOT


def build(kind, folder):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=[kind])
    return zipfile.ZipFile(wheel)


def files_under(name):
    paths = (path for path in (ROOT / name).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(ROOT).as_posix() for path in paths if not path.name.startswith(".")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, unpacked as an installer would."""
    folder = tmp_path_factory.mktemp("site")
    with build("standard", tmp_path_factory.mktemp("dist")) as wheel:
        wheel.extractall(folder)
    return folder


def run_without_torch(site, *arguments):
    program = f"""
import sys
sys.modules["torch"] = None
import bot.cli
assert bot.cli.__file__.startswith({str(site)!r})
bot.cli.main()
"""
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, cwd=site.parent, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_holds_the_package_and_its_data_and_nothing_else(site):
    held = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    data = {f"bot/_bundled/{name}" for name in [*files_under("rules"), "app.yml"]}
    assert {name for name in held if ".dist-info/" not in name} == files_under("bot") | data


def test_the_wheel_diagnoses_the_demo_without_torch(site):
    demo = ROOT / "demo"
    output = run_without_torch(site, "diagnose", demo / "issue.md", "--repo", demo / "project", "--format", "json")
    answer = json.loads(output)
    [finding] = answer["findings"]
    assert (answer["verdict"], finding["path"], finding["line"]) == ("located", "spotter/model.py", 14)
    assert finding["fix"]["diff"] in answer["comment"]


def test_the_wheel_lists_every_rule(site):
    listed = run_without_torch(site, "rules")
    assert [rule for rule in load_rules() if rule not in listed] == []


def test_an_editable_install_points_at_the_checkout_and_copies_no_rules(tmp_path):
    with build("editable", tmp_path) as wheel:
        [pointer] = [name for name in wheel.namelist() if name.endswith(".pth")]
        assert wheel.read(pointer).decode().strip() == str(ROOT)
        assert [name for name in wheel.namelist() if "/rules/" in name or name.endswith(".py")] == []
