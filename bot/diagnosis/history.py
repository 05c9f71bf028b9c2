"""Decides whether a report is about a fault that a later release has fixed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from bot.diagnosis.repair import is_repaired
from bot.model.diagnosis import Diagnosis, Finding, Verdict

if TYPE_CHECKING:
    from bot.source import SourceTree

# Which releases to analyse, counted from the newest. Each costs a download, so the gaps widen.
_PROBES = (0, 1, 3, 7)
_RELEASE = re.compile(
    r"(?:(?:release|version)[-_/]?)?(?:v\.?|(?=\d+\.))(\d{1,9}(?:\.\d{1,9}){0,3})(?:\.?post(\d{1,9}))?",
    re.IGNORECASE | re.ASCII,
)


def recent_releases(tags: Sequence[str]) -> list[str]:
    """The tags that may be tried, newest first: final versions only, one tag for each."""
    versions: dict[tuple[int, ...], str] = {}
    for tag in sorted(tags):
        if match := _RELEASE.fullmatch(tag):
            numbers = [*map(int, match[1].split(".")), 0, 0, 0][:4]
            versions[(*numbers, int(match[2] or -1))] = tag
    return [versions[version] for version in sorted(versions, reverse=True)][: _PROBES[-1] + 1]


def may_be_fixed(current: Diagnosis) -> bool:
    """Whether releases are worth listing at all. A release could bring back the blame for a withdrawn line."""
    return current.verdict in (Verdict.UNLOCATED, Verdict.SUSPECTS) and not current.withdrawn


def check_releases(
    current: Diagnosis,
    tags: Sequence[str],
    diagnose_at: Callable[[str], Diagnosis | None],
    *,
    tree_at: Callable[[str | None], SourceTree | None] | None = None,
) -> Diagnosis:
    """`already-fixed` if a recent release has the located fault and the default branch does not, else `current`.

    `diagnose_at` is called at most six times, and gives None for a release that cannot be had.
    `tree_at` gives a release's source, or the default branch's for None. Pass it where possible: without it,
    a refactor that only hides the fault from the analysis looks like a fix.
    """
    releases = recent_releases(tags) if may_be_fixed(current) else []
    diagnose_at = cache(diagnose_at)
    tree_at = tree_at and cache(tree_at)
    for faulty in sorted({min(probe, len(releases) - 1) for probe in _PROBES if releases}):
        old = diagnose_at(releases[faulty])
        if old and old.verdict is Verdict.LOCATED and old.findings:
            break
    else:
        return current
    fault = old.findings[0]

    def is_fixed_in(tag: str | None) -> bool:
        if tag is None and _blames(current, fault):
            return False
        if tree_at:
            before, after = tree_at(releases[faulty]), tree_at(tag)
            return before is not None and after is not None and is_repaired(fault, before, after)
        later = current if tag is None else diagnose_at(tag)
        return later is not None and not later.limits and not _blames(later, fault)

    if not is_fixed_in(None):
        return current
    fixed, unfixed = -1, faulty  # positions in `releases`; -1 is the default branch
    while unfixed - fixed > 1:
        middle = (fixed + unfixed) // 2
        fixed, unfixed = (middle, unfixed) if is_fixed_in(releases[middle]) else (fixed, middle)
    return replace(
        old,
        verdict=Verdict.ALREADY_FIXED,
        findings=(replace(fault, fix=None, no_fix_reason=None, twins=()),),
        faulty_release=releases[faulty],
        fixed_in=releases[fixed] if fixed >= 0 else None,
    )


def _blames(diagnosis: Diagnosis, fault: Finding) -> bool:
    """Whether the diagnosis still names this write, perhaps in a moved file or with renamed variables."""
    write = fault.write
    return any(
        other.write.function == write.function
        and (other.write.path == write.path or other.write.code.split() == write.code.split())
        for other in diagnosis.findings
    )
