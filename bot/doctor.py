"""The one entry point that the CLI and the App share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.diagnosis.model import Diagnosis, Verdict
from bot.report.model import Report

if TYPE_CHECKING:
    from bot.source import SourceTree


def diagnose(report: Report, tree: SourceTree | None, *, replay: bool = False) -> Diagnosis:
    return Diagnosis(Verdict.UNLOCATED if report.detected else Verdict.NOT_DETECTED, report)
