"""Weighs a fault whose message has no fingerprint: by its wording, and by where the traceback ends."""

from __future__ import annotations

from bot import limits
from bot.engine.sites import Site
from bot.faults.fault import Misuse
from bot.faults.second_backward import SecondBackward
from bot.judge import evidence as signs
from bot.judge.clues import Clues
from bot.judge.evidence import Evidence
from bot.judge.frames import RepoFrame, passes_through
from bot.model.report import PASTED, ErrorMessage, Mark
from bot.model.versions import Version


def read_misuse(fault: Misuse, clues: Clues) -> tuple[Evidence, Version]:
    evidence, error = Evidence(), clues.report.error or ErrorMessage()
    if error.wordings:
        evidence.add(signs.SAME_WORDING if error.wordings <= fault.wordings else signs.OTHER_WORDING)
    position, version = next(pair for pair in enumerate(clues.context.versions) if pair[1] in fault.versions)
    evidence.add(signs.LATER_VERSION_GUESS, times=position)
    return evidence, version


def _drift(site: Site, frame: RepoFrame) -> int | None:
    """How many lines the frame is off, if it can mean the site at all."""
    if site.path != frame.path:
        return None
    drift = max(site.statement.lineno - frame.line, frame.line - (site.node.end_lineno or 0), 0)
    is_same_function = frame.function in (None, site.call.function.rpartition(".")[2])
    return drift if not drift or (is_same_function and not frame.is_exact and drift <= limits.TRACEBACK_DRIFT) else None


def fits_marks(fault: Misuse, clues: Clues) -> bool:
    """Whether a pasted trace shows this very fault."""

    def shows(sites: list[Site], *marks: Mark) -> bool:
        return any(passes_through(site, frame) for site in sites for frame in clues.marked(*marks))

    if not isinstance(fault, SecondBackward):
        return shows([fault.site], Mark.CHANGED if fault.write else Mark.USED)
    same_pass = all(passes_through(fault.backward.site, frame) for frame in clues.backward_frames[-1:])
    way = [node.site for node in fault.way]
    return same_pass and shows([fault.first.site], Mark.FREED) and shows(way, Mark.CARRIED, Mark.SHARED)


def weigh_traceback(evidence: Evidence, fault: Misuse, clues: Clues) -> None:
    if clues.marks:
        evidence.add(signs.TRACED if fits_marks(fault, clues) else signs.NOT_TRACED)
    frames, backward = clues.backward_frames, fault.backward
    is_at_backward = backward is not None and (clues.backward_is_ours or fault.raised_at is backward.site)
    site = backward.site if backward and is_at_backward else fault.raised_at
    if site.path == PASTED:
        evidence.add(signs.PASTED_BACKWARD)
    elif clues.backward_is_foreign:
        if not is_at_backward and clues.ends_at_a_write:
            evidence.add(signs.RAISED_ELSEWHERE)
        elif is_at_backward and any(one.call is fault.site.call for one in site.stack() if one.call.function):
            evidence.add(signs.LOOP_NOT_RUN)
    elif frames and not (backward and is_at_backward and backward.assumed):
        drift = _drift(site, frames[-1])
        if drift is None:
            evidence.add(signs.RAISED_BELOW if passes_through(site, frames[-1]) else signs.RAISED_ELSEWHERE)
        else:
            evidence.add(signs.RAISED_NEARBY if drift else signs.RAISED_HERE)
            evidence.add(signs.PER_LINE_OF_DRIFT, times=drift)
            evidence.add(signs.SAME_CALLER, times=len(frames) > 1 and passes_through(site, frames[-2], drift=3))
    if clues.forward_frames and any(passes_through(one, clues.forward_frames[-1], drift=2) for one in fault.saved_at):
        evidence.add(signs.SAME_SAVE, "anomaly mode's traceback")
