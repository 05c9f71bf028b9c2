"""From a hazard to the smallest sound edit."""

from __future__ import annotations

from bot.diagnosis.model import Fix
from bot.fixes.request import FixRequest, Refusal
from bot.source import SourceTree


def propose(request: FixRequest) -> Fix | Refusal:
    return Refusal("No edit is known to be sound here.")


def propose_for_line(tree: SourceTree, path: str, line: int) -> Fix | Refusal:
    return Refusal("No edit is known to be sound here.")
