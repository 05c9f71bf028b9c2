"""The one entry point that the CLI and the App share."""

from __future__ import annotations

from bot.model.diagnosis import Diagnosis, Verdict
from bot.model.report import Report
from bot.source import SourceTree


def diagnose(report: Report, tree: SourceTree | None, *, replay: bool = False) -> Diagnosis:
    """Answer a report. Without a tree, only the message and any pasted code are read."""
    if not report.detected:
        return Diagnosis(Verdict.NOT_DETECTED, report)
    from bot.diagnosis.answer import answer

    return answer(report, tree or SourceTree.from_files({}), replay)
