"""Diagnoses a script from its real stderr, applies the patch with git, and runs the result on real torch."""

import os
import subprocess
from dataclasses import dataclass
from textwrap import dedent

import torch

from bot.doctor import diagnose
from bot.model.diagnosis import Finding, Verdict
from bot.report import parse_report
from bot.source import SourceTree
from tests.programs.runner import ERROR, Run, run

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\ntorch.manual_seed(0)\n"


@dataclass(frozen=True)
class Patched:
    finding: Finding
    source: str
    run: Run | None

    @property
    def fix(self):
        return self.finding.fix

    @property
    def added(self):
        return [line[1:].strip() for line in self.fix.diff.splitlines()[2:] if line.startswith("+")]


def git_apply(diff, folder):
    command, env = ["git", "apply"], {**os.environ, "GIT_DIR": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        command, input=diff.encode(errors="surrogateescape"), cwd=folder, env=env, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr


def script_in(folder, *parts, name="program.py"):
    script = folder / name
    script.write_text(HEAD + "".join(dedent(part) for part in parts))
    return script


def patch(script, stderr=None, preamble="", error=ERROR):
    stderr = stderr or run(script).stderr
    assert error in stderr, stderr
    diagnosis = diagnose(parse_report(preamble + stderr), SourceTree.from_folder(script.parent))
    assert diagnosis.verdict is Verdict.LOCATED
    finding = diagnosis.findings[0]
    if finding.fix is None:
        return Patched(finding, script.read_text(), None)
    git_apply(finding.fix.diff, script.parent)
    assert all((script.parent / change.path).read_bytes() == change.after for change in finding.fix.changes)
    assert (finding.fix.safety == "review") == bool(finding.fix.caveats)
    outcome = run(script)
    assert not outcome.failed, finding.fix.diff + outcome.stderr
    return Patched(finding, script.read_text(), outcome)


def as_written(script):
    """What the unpatched script computes when autograd saves copies: the oracle for a fix that keeps all values."""
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda tensor: tensor):
        outcome = run(script)
    assert outcome.result, outcome.stderr
    return outcome.result
