"""Decides how sure the ranking is."""

from __future__ import annotations

import math
from typing import Final, NamedTuple

from bot.engine import costs
from bot.engine.sites import Site
from bot.faults.checkers import AnyFault
from bot.faults.companions import met_with
from bot.faults.overwritten import OverwrittenSave
from bot.judge import evidence as signs
from bot.judge.candidates import Candidate
from bot.judge.clues import Clues
from bot.judge.evidence import Evidence
from bot.model.diagnosis import Verdict
from bot.model.report import PASTED
from bot.search.notes import Run
from bot.search.queue import Search
from bot.source import SourceTree

_MARGIN: Final = 0.45
_MOST_AGAINST: Final = 1.5
_MOST_ASSUMED: Final = 1.9
_WORST_LOCATED: Final = 2.0
_WORST_SUSPECT: Final = 3.0
_MAX_SUSPECTS: Final = 3
_MOST_UNPOINTED_LATENT: Final = 2  # where more latent writes fit, naming some would be a guess
_OWN_SCRIPT_DOUBTS: Final = 0.3
WORST_RIVAL: Final = _WORST_LOCATED + _MARGIN


class Cause(NamedTuple):
    candidate: Candidate
    companions: tuple[AnyFault, ...]
    twins: tuple[Candidate, ...]


def _statement(tree: SourceTree, candidate: Candidate) -> tuple[str, str]:
    fault, site = candidate.fault, candidate.fault.site
    code = "".join(tree.lines(site.path)[site.line - 1].partition("#")[0].split())
    return code, fault.save.op if isinstance(fault, OverwrittenSave) else fault.kind


def _blamed(fault: AnyFault) -> list[Site]:
    return [write.site for write in fault.writes] if isinstance(fault, OverwrittenSave) else [fault.site]


def causes_of(search: Search, ranked: list[Candidate]) -> list[Cause]:
    """One cause for each set of writes that a single run meets, with its exact twins elsewhere."""
    best: dict[object, Candidate] = {}
    for candidate in ranked:
        best.setdefault(candidate.key, candidate)
    remaining, causes = list(best.values()), list[Cause]()
    while remaining and len(causes) < _MAX_SUSPECTS:
        first, *rest = remaining
        companions = met_with(first.fault, search.runs[first.entry].faults, first.version)
        covered = {site.key for fault in (first.fault, *companions) for site in _blamed(fault)}
        rest = [other for other in rest if other.fault.site.key not in covered]
        text = _statement(search.tree, first)
        twins = [o for o in rest if _statement(search.tree, o) == text and o.fault.cost < _MOST_ASSUMED]
        causes.append(Cause(first, companions, tuple(twins)))
        remaining = [other for other in rest if other not in twins]
    return causes


def _is_pasted(cause: Cause) -> bool:
    return cause.candidate.fault.site.path == PASTED


def _is_sound(candidate: Candidate) -> bool:
    """Confirmed, fitting, within reach, and contradicted by nothing."""
    fits = is_a_fit(candidate.evidence) and candidate.penalty <= _WORST_LOCATED
    return fits and candidate.fault.cost <= _MOST_ASSUMED and not candidate.fault.needs


def answers(candidate: Candidate) -> bool:
    """It fits the message and needs so little to be assumed that no further guess at a script is worth trying."""
    is_close = candidate.doubts - candidate.evidence.against <= 1.1 or candidate.penalty < -1
    return _is_sound(candidate) and candidate.evidence.against <= 0.5 and is_close


def horizon_of(candidate: Candidate) -> float:
    """The most doubt that a rival can have. Fitting sizes count, but never spare the other scripts."""
    if not _is_sound(candidate):
        return math.inf
    credit = min(candidate.evidence.likeness / 2, max(candidate.doubts - _OWN_SCRIPT_DOUBTS, 0.0))
    return candidate.doubts - credit + _MARGIN


def shortlist(search: Search, candidates: list[Candidate], clues: Clues) -> list[Candidate]:
    """Likeliest first. A latent write stays only if the report points at it, or if hardly any other fits as well."""
    is_theirs = clues.backward_is_foreign or clues.report.own_changes
    confirmed = {one.key for one in candidates if _is_sound(one)}
    scripts = [run for run in search.runs.values() if run.entry.kind == "script" and run.losses]
    latent = [
        one
        for one in candidates
        if one.fault.needs
        and one.key not in confirmed
        and (costs.EDITED not in one.fault.needs or one.evidence.has(signs.POINTED_AT))
        and one.evidence.against <= signs.UNTOLD_NODE.weight
        and (is_theirs or one.evidence.has(signs.POINTED_AT) or not _ran_without_harm(one, scripts))
    ]
    best = min((one.penalty for one in latent), default=0.0)
    leading = [one for one in latent if one.penalty < best + _MARGIN]
    stands_out = len({one.key for one in leading}) <= _MOST_UNPOINTED_LATENT and not any(
        search.waiting(best - signs.LATENT.weight)
    )
    pointed = signs.LATENT.weight + signs.NAMED_DEFINITION.weight
    shown = [one for one in latent if one.evidence.remoteness <= pointed or (stands_out and one in leading)]
    kept = [*(one for one in candidates if not one.fault.needs), *shown]
    return sorted(kept, key=lambda candidate: round(candidate.penalty, 1))


def _ran_without_harm(candidate: Candidate, scripts: list[Run]) -> bool:
    """The repository's own script gives the write nothing that is saved."""
    return candidate.evidence.has(signs.BYPASSED) or any(
        run.targets.get(candidate.fault.site.node, {"unseen"}).isdisjoint(("unseen", "given")) for run in scripts
    )


def judge(causes: list[Cause], rivals_unchecked: bool) -> tuple[Verdict, list[Cause]]:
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
    ties = [twin for twin in copies if twin.penalty < first.penalty + _MARGIN or twin.doubts <= first.doubts]
    if ties:
        tied = [Cause(one, (), ()) for one in (first, *ties)]
        return Verdict.SUSPECTS, [*tied, *plausible[1:]][:_MAX_SUSPECTS]
    if _is_sound(first) and is_unrivalled and not rivals_unchecked:
        return Verdict.LOCATED, plausible[:1]
    return Verdict.SUSPECTS, plausible


def is_a_fit(evidence: Evidence) -> bool:
    return evidence.against <= _MOST_AGAINST and not evidence.contradictions
