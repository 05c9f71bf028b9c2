"""Decides how sure the ranking is."""

from __future__ import annotations

from typing import Final, NamedTuple

from bot.analysis.hazards import Hazard
from bot.diagnosis.findings import companions_of
from bot.diagnosis.ranking import Candidate
from bot.diagnosis.search import Search
from bot.model.diagnosis import Verdict
from bot.model.report import PASTED
from bot.source import SourceTree

_MARGIN: Final = 0.45
_MOST_AGAINST: Final = 1.5
_MOST_ASSUMED: Final = 1.9
_WORST_LOCATED: Final = 2.0
_WORST_SUSPECT: Final = 3.0
_MAX_SUSPECTS: Final = 3


class Cause(NamedTuple):
    candidate: Candidate
    companions: tuple[Hazard, ...]
    twins: tuple[Candidate, ...]


def _statement(tree: SourceTree, candidate: Candidate) -> tuple[str, str]:
    site = candidate.hazard.write.site
    return "".join(tree.lines(site.path)[site.line - 1].partition("#")[0].split()), candidate.hazard.save.op


def causes_of(search: Search, ranked: list[Candidate]) -> list[Cause]:
    """One cause for each set of writes that a single run meets, with its exact twins elsewhere."""
    best: dict[object, Candidate] = {}
    for candidate in ranked:
        best.setdefault(candidate.key, candidate)
    remaining, causes = list(best.values()), list[Cause]()
    while remaining and len(causes) < _MAX_SUSPECTS:
        first, *rest = remaining
        companions = companions_of(first.hazard, search.hazards[first.hazard.trace], first.version)
        covered = {write.site.key for hazard in (first.hazard, *companions) for write in hazard.writes}
        rest = [other for other in rest if other.hazard.write.site.key not in covered]
        text = _statement(search.tree, first)
        twins = [o for o in rest if _statement(search.tree, o) == text and o.hazard.cost < _MOST_ASSUMED]
        causes.append(Cause(first, companions, tuple(twins)))
        remaining = [other for other in rest if other not in twins]
    return causes


def _is_pasted(cause: Cause) -> bool:
    return cause.candidate.hazard.write.site.path == PASTED


def _is_sound(candidate: Candidate) -> bool:
    fits = candidate.evidence.against <= _MOST_AGAINST and candidate.penalty <= _WORST_LOCATED
    return fits and candidate.hazard.cost <= _MOST_ASSUMED


def _doubts(candidate: Candidate) -> float:
    """A copy whose sizes we could not work out is no less likely for it."""
    return candidate.penalty + candidate.evidence.support


def judge(causes: list[Cause]) -> tuple[Verdict, list[Cause]]:
    plausible = [cause for cause in causes if cause.candidate.penalty <= _WORST_SUSPECT]
    if plausible and _is_pasted(plausible[0]) and _is_sound(plausible[0].candidate):
        return Verdict.IN_REPORT, plausible[:1]
    plausible = [cause for cause in plausible if not _is_pasted(cause)]
    if not plausible:
        return Verdict.UNLOCATED, []
    first = plausible[0].candidate
    is_unrivalled = all(rival.candidate.penalty >= first.penalty + _MARGIN for rival in plausible[1:])
    # Copies in other scripts are each right for their own run, and only one of those runs is the reporter's.
    copies = [twin for twin in plausible[0].twins if twin.entry.path != first.entry.path]
    ties = [twin for twin in copies if twin.penalty < first.penalty + _MARGIN or _doubts(twin) <= _doubts(first)]
    if ties:
        tied = [Cause(one, (), ()) for one in (first, *ties)]
        return Verdict.SUSPECTS, [*tied, *plausible[1:]][:_MAX_SUSPECTS]
    if _is_sound(first) and is_unrivalled:
        return Verdict.LOCATED, plausible[:1]
    return Verdict.SUSPECTS, plausible
