"""The entry points that the CLI and the App share."""

from __future__ import annotations

from bot.internal_errors import gap_for, internal_errors
from bot.model.diagnosis import Diagnosis, Explanation, Verdict
from bot.model.outcomes import Outcome, Ruling
from bot.model.report import Report
from bot.source import SourceTree


def diagnose(report: Report, tree: SourceTree | None, *, replay: bool = False) -> Diagnosis:
    """Answer a report. Without a tree, only the message and any pasted code are read."""
    if not report.detected:
        return Diagnosis(Verdict.NOT_DETECTED, report)
    from bot.diagnosis.answer import answer

    try:
        return answer(report, tree or SourceTree.from_files({}), replay)
    except Exception as error:
        return Diagnosis(Verdict.UNLOCATED, report, limits=(*report.limits, *internal_errors([gap_for(error)])))


def explain(tree: SourceTree, path: str, line: int, report: Report | None = None) -> Explanation:
    """Check the write on one line of a Python file or notebook. A report supplies options, and a message to compare."""
    from bot.diagnosis import explanation

    try:
        return explanation.explain(tree, path, line, report)
    except Exception as error:
        gap = gap_for(error, path, line)
        return Explanation(path, line, Ruling(Outcome.UNKNOWN, gap.detail, (gap,)))
