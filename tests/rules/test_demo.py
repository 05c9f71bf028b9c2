"""The demo's report is what real torch prints for the demo's project."""

import re
import shutil
from pathlib import Path

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.report import parse_report
from bot.rulebook.rule import short_node
from bot.source import SourceTree
from tests.programs.runner import run

DEMO = Path(__file__).parents[2] / "demo"
WRITE = "features += self.speaker(speaker_ids)"


def essentials(text):
    """What stays the same across torch versions and machines: the project's frames and the message's details."""
    message = re.search(r"inplace operation: (\[.*\]), which is output 0 of (\w+), (is at .* instead)", text)
    return re.findall(r'train\.py", (line \d+, in \S+)\n +(.*)', text), message[1], short_node(message[2]), message[3]


def test_the_report_is_true_to_real_torch():
    reported = essentials((DEMO / "issue.md").read_text())
    assert len(reported[0]) == 2
    assert essentials(run(DEMO / "project/train.py", ["--config", "config.yml"]).stderr) == reported


def test_one_line_is_at_fault_and_its_look_alikes_are_harmless(tmp_path, capsys):
    model = shutil.copytree(DEMO / "project", tmp_path / "project") / "spotter/model.py"
    model.write_text(model.read_text().replace(WRITE, WRITE.replace("+=", "= features +")))
    outcome = run(tmp_path / "project/train.py")
    assert not outcome.failed, outcome.stderr
    assert "step 2: loss" in capsys.readouterr().out


def test_the_demo_is_located():
    diagnosis = diagnose(parse_report((DEMO / "issue.md").read_text()), SourceTree.from_folder(DEMO / "project"))
    assert diagnosis.verdict is Verdict.LOCATED
    (finding,) = diagnosis.findings
    assert (finding.write.path, finding.write.code.strip()) == ("spotter/model.py", WRITE)
    assert finding.saved_at.path == "spotter/encoder.py"
