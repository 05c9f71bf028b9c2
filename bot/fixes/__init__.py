"""From a fault to the smallest sound edit."""

from __future__ import annotations

from bot.fixes.request import FixRequest, Refusal
from bot.model.diagnosis import Fix
from bot.source import SourceTree


def propose(request: FixRequest) -> Fix | Refusal:
    """A patch for the fault and its companions, checked by the analysis."""
    from bot.fixes.completion import find_fix
    from bot.fixes.refusals import refusal_for
    from bot.fixes.training.arms import in_every_arm

    try:
        fix = find_fix(request)
        return in_every_arm(request, fix, find_fix) if isinstance(fix, Fix) else fix
    except RecursionError:
        return refusal_for(request.fault)


def propose_for_line(tree: SourceTree, path: str, line: int) -> Fix | Refusal:
    """A `review` patch from the syntax of a line that a run-time trace names."""
    from bot.fixes.line import fix_line

    return fix_line(tree, path, line)
