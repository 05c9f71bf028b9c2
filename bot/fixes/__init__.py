"""From a fault to the smallest sound edit."""

from __future__ import annotations

from bot.faults.fault import Misuse
from bot.fixes.request import FixRequest, Refusal, Run
from bot.model.diagnosis import Fix
from bot.source import SourceTree


def _without_sequel(request: FixRequest) -> Fix | Refusal:
    from bot.fixes.completion import find_fix
    from bot.fixes.training.arms import in_every_arm

    fix = find_fix(request)
    return in_every_arm(request, fix, find_fix) if isinstance(fix, Fix) else fix


def propose(request: FixRequest) -> Fix | Refusal:
    """A patch for an overwritten save, its companions and the errors that follow, checked by the analysis."""
    from bot.fixes.refusals import refusal_for
    from bot.fixes.sequel import after_overwritten_save

    run = Run(request.tree, request.torch, request.torch_is_stated, request.reanalyse)
    try:
        fix = _without_sequel(request)
        return after_overwritten_save(run, request.fault, fix, _without_sequel) if isinstance(fix, Fix) else fix
    except RecursionError:
        return refusal_for(request.fault)


def propose_for_misuse(run: Run, fault: Misuse) -> Fix | Refusal:
    """The same, for a fault of any other error."""
    from bot.fixes.sequel import for_misuse

    return for_misuse(run, fault, _without_sequel)


def propose_for_line(tree: SourceTree, path: str, line: int) -> Fix | Refusal:
    """A `review` patch from the syntax of a line that a run-time trace names."""
    from bot.fixes.line import fix_line

    return fix_line(tree, path, line)
