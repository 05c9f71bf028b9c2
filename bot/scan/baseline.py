"""What a scan of the old tree would have found, asked only about the lines that are faulty now."""

from __future__ import annotations

from collections.abc import Callable

from bot.model.scan import Options
from bot.scan.alarms import AlarmKey, Alarms
from bot.scan.focus import Focus
from bot.scan.influence import Seeds
from bot.scan.pairing import Pairing
from bot.scan.survey import Survey
from bot.source import SourceTree


class Baseline:
    def __init__(self, tree: SourceTree, options: Options, progress: Callable[[str], None]) -> None:
        self._tree, self._options = tree, options
        self._survey = Survey(tree, self._options, progress)
        self.units = self._survey.focuser.units
        self._is_proven: dict[AlarmKey, bool] = {}
        self.limits: list[str] = []

    def study(self, pairing: Pairing, alarms: Alarms) -> None:
        """Most old faults show where they show now. Only for the rest are all their users run."""
        focuser = self._survey.focuser
        doubtful = {key: pairing.origins(key.line) for key in alarms.by_key}
        if not (lines := [line for origins in doubtful.values() for line in origins]):
            return self._note_unread(pairing, alarms)
        entries = [entry for key, (_, entry) in alarms.by_key.items() if doubtful[key] and entry.path in self._tree]
        near = [unit for one in entries for unit in self.units.of(one.path) if one.name.split(".")[0] in unit.defined]
        scripts = [entry.path for entry in entries if entry.kind == "script"]
        spans = dict.fromkeys(unit.span for unit in (*(self.units.at(*line) for line in lines), *near))
        self._scan(Focus(tuple(spans), frozenset(scripts)))
        if lines := [line for key in self.new_among(pairing, alarms) for line in doubtful[key]]:
            seeds = Seeds([self.units.at(*line) for line in lines])
            self._scan(focuser.around(seeds, self._survey.scripts, is_quick=True))
        if any(doubtful[key] for key in self.new_among(pairing, alarms)):
            self.limits += (f"A finding may be older than the change. Before it: {one}" for one in self._survey.limits)
        return self._note_unread(pairing, alarms)

    def new_among(self, pairing: Pairing, alarms: Alarms) -> set[AlarmKey]:
        """A fault that was unproven is new once it is proven."""
        found = set()
        for is_flag in (False, True):
            old = {key.line: proven for key, proven in self._is_proven.items() if key.is_flag == is_flag}
            new = {key.line: alarm.is_proven for key, (alarm, _) in alarms.by_key.items() if key.is_flag == is_flag}
            pairs = pairing.pairs(new, old)
            found |= {AlarmKey(line, is_flag) for line in new if line not in pairs or new[line] > old[pairs[line]]}
        return found

    def _scan(self, focus: Focus) -> None:
        alarms = Alarms(self._tree, self._options, self._survey.run(focus), explained=())
        for key, (alarm, _) in alarms.by_key.items():
            self._is_proven[key] = alarm.is_proven or self._is_proven.get(key, False)

    def _note_unread(self, pairing: Pairing, alarms: Alarms) -> None:
        change = pairing.change
        if self.new_among(pairing, alarms):
            for path in change.python_paths:
                self._tree.parse(path)
            self.limits += (
                f"A finding may be older than the change. Before it, {path} could not be read: {reason}."
                for path, reason in self._tree.unreadable
                if path in change.paths
            )
