"""Turns the faults of many entry points into one alarm for each write."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from typing import Final, NamedTuple

from bot.autograd.context import Context
from bot.diagnosis.findings import finding_of, with_fix
from bot.faults.checkers import AnyFault
from bot.faults.companions import met_with
from bot.faults.overwritten import OverwrittenSave
from bot.model.diagnosis import Finding, Place
from bot.model.scan import Alarm, Options
from bot.scan.ignore import is_ignored
from bot.scan.proof import doubts, is_plausible
from bot.search.entries import Entry
from bot.search.ledger import Line
from bot.search.queue import Guide, Search
from bot.source import SourceTree

_UNPROVEN: Final = "No default or shipped configuration is known to lead here, so the code may never fail."
_ChangedAt = Callable[[AnyFault], Place | None]


class AlarmKey(NamedTuple):
    line: Line
    is_flag: bool


def alarm_key(fault: AnyFault) -> AlarmKey:
    """An in-place module has one flag to mend however often it is called, and one line can call several."""
    write = fault.write
    flag = write.constructed if write and write.form == "flag" else None
    return AlarmKey((flag or fault.site).key, flag is not None)


def _nowhere(fault: AnyFault) -> Place | None:
    return None


def worth_an_alarm(
    faults: list[AnyFault], options: Options, changed_at: _ChangedAt = _nowhere
) -> Iterator[tuple[AnyFault, tuple[str, ...]]]:
    """The cheapest first, each with what it assumes."""
    for fault in sorted(faults, key=lambda fault: round(fault.cost, 1)):
        saved = fault.save.site if isinstance(fault, OverwrittenSave) else None
        is_scanned = any(site and options.covers(site.path) for site in (fault.site, fault.origin, saved))
        is_scanned = is_scanned or bool((changed := changed_at(fault)) and options.covers(changed.path))
        if is_scanned and is_plausible(fault) and (not (assumed := doubts(fault)) or options.unproven):
            yield fault, assumed


class Alarms:
    """Keeps plain data only, so that each trace can be freed."""

    def __init__(
        self,
        tree: SourceTree,
        options: Options,
        entries: Iterable[Entry],
        explained: Container[AlarmKey] | None = None,
        changed_at: _ChangedAt = _nowhere,
    ) -> None:
        """A fix takes long to make. If `explained` is given, only those alarms get one, and only they are `found`."""
        self.tree, self.options, self._explained, self._changed_at = tree, options, explained, changed_at
        self.ignored: set[AlarmKey] = set()
        self.by_key: dict[AlarmKey, tuple[Alarm, Entry]] = {}
        self._search = Search(tree, Context((options.torch,), errors=options.errors), Guide())
        for entry in entries:
            faults = self._search.run(entry).faults
            for fault, assumed in worth_an_alarm(faults, options, changed_at):
                known = self.by_key.get(alarm_key(fault))
                if not known or not (known[0].is_proven or assumed):
                    self._add(entry, fault, faults, assumed)
            self._search.forget_runs()

    def found(self) -> list[tuple[Alarm, Entry]]:
        pairs = (pair for key, pair in self.by_key.items() if self._is_explained(key))
        return sorted(pairs, key=lambda pair: (pair[0].finding.write.path, pair[0].finding.write.line))

    def _is_explained(self, key: AlarmKey) -> bool:
        return self._explained is None or key in self._explained

    def _add(self, entry: Entry, fault: AnyFault, faults: list[AnyFault], assumed: tuple[str, ...]) -> None:
        key, torch = alarm_key(fault), self.options.torch
        companions = met_with(fault, (other for other in faults if alarm_key(other) == key), torch)
        finding = finding_of(self.tree, fault, companions, torch, None)
        if is_ignored(self.tree, finding):
            self.ignored.add(key)
            return
        changed_at = None
        if self._is_explained(key):
            finding = with_fix(finding, self._search, entry, fault, companions, torch, True)
            changed_at = self._changed_at(fault)
        self.by_key[key] = Alarm(_doubted(finding, assumed) if assumed else finding, not assumed, changed_at), entry


def _doubted(finding: Finding, assumed: tuple[str, ...]) -> Finding:
    fix = finding.fix and replace(finding.fix, safety="review", caveats=(*finding.fix.caveats, _UNPROVEN))
    return replace(finding, fix=fix, guesses=assumed)
