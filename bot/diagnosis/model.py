"""The public names of a diagnosis's parts."""

from bot.model.diagnosis import Diagnosis, Facts, FileChange, Finding, Fix, PastedCause, Place, Replay, Verdict
from bot.model.kinds import Strategy
from bot.model.report import Report

__all__ = [
    "Diagnosis",
    "Facts",
    "FileChange",
    "Finding",
    "Fix",
    "PastedCause",
    "Place",
    "Replay",
    "Report",
    "Strategy",
    "Verdict",
]
