"""Turns the hazards of many entry points into one alarm for each write."""

from __future__ import annotations

from dataclasses import replace
from typing import Final

from bot.analysis.hazards import Hazard
from bot.analysis.interpreter import Entry
from bot.diagnosis.findings import companions_of, finding_of
from bot.fixes import propose
from bot.fixes.request import FixRequest
from bot.model.diagnosis import Finding, Fix
from bot.model.scan import Alarm, Options
from bot.rulebook.rules import load_rules
from bot.scan.ignore import is_ignored
from bot.scan.proof import doubts, is_plausible
from bot.scan.survey import trace_of
from bot.source import SourceTree

_UNPROVEN: Final = "No default or shipped configuration is known to lead here, so the code may never fail."
_Key = tuple[object, ...]


def _key(hazard: Hazard) -> _Key:
    """An in-place module has one flag to mend however often it is called, and one line can call several."""
    write = hazard.write
    return ("flag", write.constructed.key) if write.form == "flag" and write.constructed else write.site.key


class Alarms:
    """Keeps plain data only, so that each trace can be freed."""

    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.tree, self.options = tree, options
        self.ignored: set[_Key] = set()
        self._found: dict[_Key, tuple[Alarm, Entry]] = {}

    def found(self) -> list[tuple[Alarm, Entry]]:
        return sorted(self._found.values(), key=lambda pair: (pair[0].finding.write.path, pair[0].finding.write.line))

    def visit(self, entry: Entry, hazards: list[Hazard]) -> None:
        for hazard in sorted(hazards, key=lambda hazard: round(hazard.cost, 1)):
            known = self._found.get(_key(hazard))
            if (known and known[0].is_proven) or not is_plausible(hazard) or not self._is_scanned(hazard):
                continue
            assumed = doubts(hazard)
            if not assumed or (self.options.unproven and not known):
                self._add(entry, hazard, hazards, assumed)

    def _is_scanned(self, hazard: Hazard) -> bool:
        sites = (hazard.write.site, hazard.origin, hazard.save.site)
        return any(site and self.options.covers(site.path) for site in sites)

    def _add(self, entry: Entry, hazard: Hazard, hazards: list[Hazard], assumed: tuple[str, ...]) -> None:
        key, torch = _key(hazard), self.options.torch
        companions = companions_of(hazard, (other for other in hazards if _key(other) == key), torch)
        finding = finding_of(self.tree, hazard, companions, torch, None)
        if is_ignored(self.tree, finding):
            self.ignored.add(key)
            return
        result = propose(
            FixRequest(
                self.tree,
                hazard,
                companions,
                tuple(hazards),
                load_rules()[finding.rule].strategies,
                torch,
                True,
                lambda patched: trace_of(patched, entry, self.options),
            )
        )
        finding = (
            replace(finding, fix=result) if isinstance(result, Fix) else replace(finding, no_fix_reason=result.reason)
        )
        self._found[key] = Alarm(_doubted(finding, assumed) if assumed else finding, not assumed), entry


def _doubted(finding: Finding, assumed: tuple[str, ...]) -> Finding:
    fix = finding.fix and replace(finding.fix, safety="review", caveats=(*finding.fix.caveats, _UNPROVEN))
    return replace(finding, fix=fix, guesses=assumed)
