"""The public names of a diagnosis's parts."""

from bot.model.diagnosis import (
    Diagnosis,
    Explanation,
    Facts,
    FileChange,
    Finding,
    Fix,
    PastedCause,
    Place,
    Replay,
    Verdict,
)
from bot.model.kinds import Strategy
from bot.model.outcomes import Coverage, Outcome
from bot.model.report import Report

__all__ = [
    "Coverage",
    "Diagnosis",
    "Explanation",
    "Facts",
    "FileChange",
    "Finding",
    "Fix",
    "Outcome",
    "PastedCause",
    "Place",
    "Replay",
    "Report",
    "Strategy",
    "Verdict",
]
