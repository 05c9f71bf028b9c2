"""What raises an alarm, and what does not."""

import json

import pytest

from bot import limits
from bot.model.scan import Options
from bot.scan.scanner import scan_tree
from bot.source import SourceTree
from tests.programs.runner import PROGRAMS
from tests.scan.samples import BLOCK, PROJECT, WRITE, WRITE_LINE, scanned, writes

each_program = pytest.mark.parametrize(
    "program", [one for one in PROGRAMS if not one.recorded], ids=lambda program: program.name
)


@each_program
def test_failing_program_is_found(program):
    scan, _ = scan_tree(SourceTree.from_files(program.files), Options())
    findings = [alarm.finding for alarm in scan.alarms]
    assert {(place.path, place.line) for one in findings for place in (one.write, *one.also)} == program.culprits


@each_program
def test_repaired_program_is_clean(program):
    for reference in program.references:
        assert writes({"program.py": reference.read_text()}) == []


def test_module_needs_no_script():
    assert writes({"block.py": BLOCK}) == [("block.py", WRITE_LINE)]


def test_notebook_is_scanned():
    cell = {"cell_type": "code", "source": BLOCK.splitlines(keepends=True)}
    [alarm] = scanned({"demo.ipynb": json.dumps({"cells": [cell]}, indent=1)})[0].alarms
    assert alarm.finding.write.code.strip() == WRITE


def test_one_flag_is_one_finding():
    head = PROJECT["models/head.py"].replace(
        "return self", "first = self.dropout(x.exp())\n        return first.sum() + self"
    )
    [alarm] = scanned(PROJECT | {"models/head.py": head})[0].alarms
    assert {place.line for place in (alarm.finding.write, *alarm.finding.also)} == {9, 10}


def test_older_torch_saves_other_tensors():
    assert writes({"block.py": BLOCK}, torch=(1, 9)) == []
    assert writes({"block.py": BLOCK}, torch=(1, 10)) == [("block.py", WRITE_LINE)]


def test_shipped_config_proves_a_path():
    assert writes(PROJECT) == [("models/head.py", 9)]
    assert writes(PROJECT | {"configs/regularised.yaml": "rate: 0.0\n"}) == []


def test_last_of_many_configs_is_followed():
    others = {f"configs/a{number:02}.yaml": "rate: 0.0\n" for number in range(20)}
    assert writes(PROJECT | others) == [("models/head.py", 9)]


def test_option_that_nothing_selects_is_unproven():
    files = {
        "train.py": """\
import argparse
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--shift", action="store_true")
out = torch.ones(3, requires_grad=True).exp()
if parser.parse_args().shift:
    out += 1
out.sum().backward()
"""
    }
    assert writes(files) == []
    scan, changes = scanned(files, fix=True, unproven=True)
    [alarm] = scan.alarms
    assert (alarm.is_proven, alarm.finding.write.line, changes) == (False, 8, [])
    assert "other than its default" in alarm.doubt
    assert writes(files | {"run.sh": "python train.py --shift\n"}) == [("train.py", 8)]


@pytest.mark.parametrize(
    ("signature", "statement", "is_proven"),
    [
        ("forward(self, x, y)", "x /= x.norm(); return x", True),
        ("forward(self, x, y)", "out = self.layer(y); y += 1; return out + x", True),
        ("forward(self, x, y)", "y /= y.norm(); return x * y", False),
        ("forward(self, x, y)", "out = x / y; x += 1; return out", False),
        ("forward(self, x, mask=None)", "x /= x.norm(); return x", True),
        ("forward(self, x, y=None)", "if y is None: x /= x.norm()\n        return x", False),
        ("decode(self, x)", "x /= x.norm(); return x", False),
    ],
)
def test_without_a_script_only_a_training_forward_is_proven(signature, statement, is_proven):
    source = BLOCK.partition("    def forward")[0] + f"    def {signature}:\n        {statement}\n"
    [alarm] = scanned({"block.py": source}, unproven=True)[0].alarms
    assert alarm.is_proven == is_proven
    assert len(writes({"block.py": source})) == is_proven


def test_file_is_analysed_as_its_users_call_it():
    user = """\
from torch import nn
from models.body import Body
from models.head import Head

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = Body(), Head(0.5)

    def forward(self, x):
        return self.head(self.body(x))
"""
    library = {path: text for path, text in PROJECT.items() if path.startswith("models")}
    assert writes(library, paths=("models/head.py",)) == []
    assert writes(library | {"net.py": user}, paths=("models/head.py",)) == [("models/head.py", 9)]


@pytest.mark.parametrize(("result", "is_alarm"), [("boxes", False), ("boxes.mean()", True)])
def test_a_module_with_nothing_to_learn_is_taken_to_be_differentiated_only_as_a_loss(result, is_alarm):
    source = f"""from torch import nn
class Stage(nn.Module):
    def forward(self, raw):
        boxes = raw.exp()
        boxes *= 8
        return {result}
"""
    assert writes({"stage.py": source}) == [("stage.py", 5)] * is_alarm


def test_a_name_does_not_excuse_a_module():
    assert writes({"block.py": BLOCK.replace("Block", "PostProcessor")}) == [("block.py", WRITE_LINE)]


@pytest.mark.parametrize(
    ("path", "is_found"), [("models/head.py", True), ("models/body.py", True), ("models", True), ("model", False)]
)
def test_paths_select_findings_by_either_end(path, is_found):
    found = writes(PROJECT | {"block.py": BLOCK}, paths=(path,))
    assert found == [("models/head.py", 9)] * is_found


@pytest.mark.parametrize(
    ("statement", "is_ignored"),
    [
        (f"{WRITE}  # inplace-doctor: ignore", True),
        (f"{WRITE}  # noqa # inplace-doctor:ignore because it only runs in tests", True),
        (f"{WRITE}  # inplace-doctor: ignore[other, write-after-activation]", True),
        ("out += (\n            x\n        )  # inplace-doctor: ignore", True),
        (f"{WRITE}  # inplace-doctor: ignore[step-before-backward]", False),
        (f"{WRITE}  # inplace-doctor: ignore[write-after-activation", False),
        (f"{WRITE}  # inplace-doctor: ignored", False),
        (f"{WRITE}; print('# inplace-doctor: ignore')", False),
        (f"print()  # inplace-doctor: ignore\n        {WRITE}", False),
    ],
)
def test_ignore_comment(statement, is_ignored):
    scan, _ = scanned({"block.py": BLOCK.replace(WRITE, statement)})
    assert (len(scan.alarms), scan.ignored) == (not is_ignored, is_ignored)


def test_ignore_comment_on_the_flag():
    head = PROJECT["models/head.py"].replace("inplace=True)", "inplace=True)  # inplace-doctor: ignore")
    assert writes(PROJECT | {"models/head.py": head}) == []


def test_unreadable_file_is_named_and_not_fatal():
    scan, _ = scanned({"block.py": BLOCK, "torn.ipynb": "{"})
    assert (len(scan.alarms), [path for path, _ in scan.unreadable]) == (1, ["torn.ipynb"])


def test_file_that_was_read_only_in_part_is_named():
    scan, _ = scanned({"block.py": BLOCK, "torn.py": "import torch\ndef (:\n"})
    assert (len(scan.alarms), [path for path, _ in scan.unreadable]) == (1, ["torn.py"])


def test_spent_budget_is_reported(monkeypatch):
    monkeypatch.setattr(limits, "SCAN_CONFIG_RUNS", 0)
    assert "Only 0 of 1" in " ".join(scanned(PROJECT)[0].limits)
