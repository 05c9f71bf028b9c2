"""Each program's fault passes through a library that is known only by its summary."""

import pytest

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.report import parse_report
from bot.source import SourceTree
from tests.libraries.cases import ERROR, SCRIPT, load_cases

each_case = pytest.mark.parametrize("case", list(load_cases()), ids=str)


def diagnosed(case, *, faulty):
    files = {path: text.encode() for path, text in case.files(faulty=faulty).items()}
    report = parse_report(f"I ran `python {SCRIPT}`:\n\nRuntimeError: {ERROR}{case.message}")
    return diagnose(report, SourceTree.from_files(files))


@each_case
def test_the_fault_is_located(case):
    diagnosis = diagnosed(case, faulty=True)
    assert [(finding.write.path, finding.write.line) for finding in diagnosis.findings] == [case.blamed()]
    assert diagnosis.verdict is Verdict.LOCATED


@each_case
def test_the_near_miss_is_not_blamed(case):
    assert diagnosed(case, faulty=False).findings == ()
