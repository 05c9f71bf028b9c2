"""Proves every rule's examples on real torch, and that the real message leads back to the rule."""

import pytest
import torch

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.model.versions import parse_version
from bot.report import parse_report
from bot.rulebook.rules import load_rules
from bot.source import SourceTree
from tests.programs.runner import marked_lines, recorded_stderr, run

pytestmark = pytest.mark.parametrize("rule", load_rules().values(), ids=lambda rule: rule.id)


def applies_here(rule):
    return rule.torch.admits(parse_version(torch.__version__))


def real_report(rule):
    if applies_here(rule):
        return parse_report(run(rule.folder / "broken.py").stderr)
    recorded = recorded_stderr(rule.folder)
    assert recorded, f"torch {torch.__version__} is outside the rule's range: see docs/internals/adding-a-rule.md"
    report = parse_report(recorded)
    assert report.torch
    assert rule.torch.admits(parse_version(report.torch))
    return report


def test_broken_raises_this_error_exactly_within_the_rules_range(rule):
    outcome = run(rule.folder / "broken.py")
    error = parse_report(outcome.stderr).error
    assert outcome.failed == bool(error and error.kind is rule.kind.error) == applies_here(rule), outcome.stderr


def test_fixed_runs(rule):
    outcome = run(rule.folder / "fixed.py")
    assert not outcome.failed, outcome.stderr


def test_the_real_message_fits_the_signature(rule):
    assert rule.fits(real_report(rule))


def test_broken_is_diagnosed_as_this_rule_at_the_marked_line(rule):
    files = {"broken.py": rule.broken.encode()}
    diagnosis = diagnose(real_report(rule), SourceTree.from_files(files))
    assert diagnosis.verdict is Verdict.LOCATED
    assert {finding.rule for finding in diagnosis.findings} == {rule.id}
    assert {(finding.write.path, finding.write.line) for finding in diagnosis.findings} == marked_lines(files)


def test_fixed_has_no_finding(rule):
    diagnosis = diagnose(real_report(rule), SourceTree.from_files({"broken.py": rule.fixed.encode()}))
    assert (diagnosis.verdict, diagnosis.findings) == (Verdict.UNLOCATED, ())
