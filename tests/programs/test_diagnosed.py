"""Each program's real stderr leads to its rule and its lines."""

import pytest

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.report import parse_report
from bot.source import SourceTree
from tests.programs.runner import ERROR, PROGRAMS

pytestmark = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)


def test_program_is_located(program):
    diagnosis = diagnose(parse_report(program.stderr()), SourceTree.from_files(program.files))
    assert diagnosis.verdict is Verdict.LOCATED
    first = diagnosis.findings[0]
    assert first.rule == program.rule
    assert {(place.path, place.line) for place in (first.write, *first.also)} == program.culprits


def test_references_have_no_finding(program):
    # The bare sentence rules nothing out, so any fault at all would be reported.
    reports = [program.stderr(), f"RuntimeError: one of the variables needed for gradient computation {ERROR}"]
    for reference in program.references:
        tree = SourceTree.from_files({"program.py": reference.read_bytes()})
        for text in reports:
            diagnosis = diagnose(parse_report(text), tree)
            assert (diagnosis.verdict, diagnosis.findings) == (Verdict.UNLOCATED, ())
