"""Turns the faults of many entry points into one alarm for each write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Final

from bot.autograd.context import Context
from bot.diagnosis.findings import finding_of, with_fix
from bot.faults.checkers import AnyFault
from bot.faults.companions import met_with
from bot.faults.overwritten import OverwrittenSave
from bot.model.diagnosis import Finding
from bot.model.scan import Alarm, Options
from bot.scan.ignore import is_ignored
from bot.scan.proof import doubts, is_plausible
from bot.search.entries import Entry
from bot.search.queue import Guide, Search
from bot.source import SourceTree

_UNPROVEN: Final = "No default or shipped configuration is known to lead here, so the code may never fail."
AlarmKey = tuple[object, ...]


def alarm_key(fault: AnyFault) -> AlarmKey:
    """An in-place module has one flag to mend however often it is called, and one line can call several."""
    write = fault.write
    return ("flag", write.constructed.key) if write and write.form == "flag" and write.constructed else fault.site.key


def worth_an_alarm(faults: list[AnyFault], options: Options) -> Iterator[tuple[AnyFault, tuple[str, ...]]]:
    """The cheapest first, each with what it assumes."""
    for fault in sorted(faults, key=lambda fault: round(fault.cost, 1)):
        saved = fault.save.site if isinstance(fault, OverwrittenSave) else None
        is_scanned = any(site and options.covers(site.path) for site in (fault.site, fault.origin, saved))
        if is_scanned and is_plausible(fault) and (not (assumed := doubts(fault)) or options.unproven):
            yield fault, assumed


class Alarms:
    """Keeps plain data only, so that each trace can be freed."""

    def __init__(self, tree: SourceTree, options: Options, entries: Iterable[Entry]) -> None:
        self.tree, self.options = tree, options
        self.ignored: set[AlarmKey] = set()
        self._found: dict[AlarmKey, tuple[Alarm, Entry]] = {}
        self._search = Search(tree, Context((options.torch,), errors=options.errors), Guide())
        for entry in entries:
            faults = self._search.run(entry).faults
            for fault, assumed in worth_an_alarm(faults, options):
                known = self._found.get(alarm_key(fault))
                if not known or not (known[0].is_proven or assumed):
                    self._add(entry, fault, faults, assumed)
            self._search.forget_runs()

    def found(self) -> list[tuple[Alarm, Entry]]:
        return sorted(self._found.values(), key=lambda pair: (pair[0].finding.write.path, pair[0].finding.write.line))

    def _add(self, entry: Entry, fault: AnyFault, faults: list[AnyFault], assumed: tuple[str, ...]) -> None:
        key, torch = alarm_key(fault), self.options.torch
        companions = met_with(fault, (other for other in faults if alarm_key(other) == key), torch)
        finding = finding_of(self.tree, fault, companions, torch, None)
        if is_ignored(self.tree, finding):
            self.ignored.add(key)
            return
        finding = with_fix(finding, self._search, entry, fault, companions, torch, True)
        self._found[key] = Alarm(_doubted(finding, assumed) if assumed else finding, not assumed), entry


def _doubted(finding: Finding, assumed: tuple[str, ...]) -> Finding:
    fix = finding.fix and replace(finding.fix, safety="review", caveats=(*finding.fix.caveats, _UNPROVEN))
    return replace(finding, fix=fix, guesses=assumed)
