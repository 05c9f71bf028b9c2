"""The part of a full scan that can tell anything about some statements."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Final

from bot import limits
from bot.scan.influence import Influence, Seeds
from bot.scan.units import Span, Unit, Units
from bot.search.entries import CALLED_AS_MODULE, Entry
from bot.search.ledger import Line
from bot.search.queue import Search

_DEFINED: Final = re.compile(r"(?:def|class) +(\w+)")
_SIGNS_OF_A_RUN: Final = ("def forward(", "def training_step(", "backward(")
# With one of these, a script may get to code that it does not import.
_LOADS_BY_NAME: Final = re.compile(r"[Rr]egist|from_?file|(?:from|import) mm|detectron2")


@dataclass(frozen=True)
class Focus:
    """The runs of interest."""

    spans: tuple[Span, ...]
    scripts: frozenset[str]
    limits: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # read in any case, so that it is known whether they can be


@dataclass(frozen=True)
class Route:
    """Which of a full scan's checks to make, and how far to follow them."""

    starts: frozenset[Span]
    stops: dict[Span, int]  # each with the number of callers between it and a run of interest

    def starts_at(self, path: str, line: int) -> bool:
        return any(file == path and first <= line <= last for file, first, last in self.starts)

    def leads_on(self, path: str, line: int, level: int) -> bool:
        """For a check that has come to this line, `level` callers from its write."""
        here = (away for (file, first, last), away in self.stops.items() if file == path and first <= line <= last)
        return level + min(here, default=math.inf) <= limits.CALLER_LEVELS


class Focuser:
    def __init__(self, search: Search, *, unproven: bool) -> None:
        self._search, self._outline, self._tree, self._unproven = search, search.outline, search.tree, unproven
        self.units = Units(search.outline)
        self._influence = Influence(self.units)

    def around(self, seeds: Seeds, scripts: list[str], *, is_quick: bool) -> Focus:
        """The seeds and all that may run them. If quick, a large project gets only the nearest."""
        reached, own = self._influence.of(seeds), set(seeds.units)
        chosen = [unit for unit in reached if self._can_be_run(unit)]
        wanted = [path for path in dict.fromkeys(unit.path for unit in reached) if path in scripts]
        if seeds.configs:
            wanted += [path for path in scripts if path not in wanted]
        if not is_quick or self._size <= limits.SCAN_LARGE_LINES:
            wanted += [path for path in scripts if reached and path not in wanted and self._is_dynamic(path)]
            return Focus(tuple(unit.span for unit in chosen), frozenset(wanted))
        users = [unit for unit in chosen if unit not in own]
        room = limits.SCAN_LEAST_USER_LINES
        if sum(map(_length, users)) > room:
            room = max(room, self._runnable_lines // limits.SCAN_USERS_SHARE)
        nearest = users[: bisect_right(list(accumulate(map(_length, users))), room)]
        changed = len({unit.path for unit in own}.intersection(wanted))
        followed = wanted[: changed + max(limits.SCAN_LEAST_SCRIPTS, len(scripts) // limits.SCAN_USERS_SHARE)]
        counts = ((nearest, users, "classes and functions"), (followed, wanted, "training scripts"))
        left_out = (
            f"Only the nearest {len(some)} of the {len(every)} {noun} that may use this code were checked. "
            "A full scan checks them all."
            for some, every, noun in counts
            if len(some) < len(every)
        )
        kept = (*(unit for unit in chosen if unit in own), *nearest)
        return Focus(tuple(unit.span for unit in kept), frozenset(followed), tuple(left_out))

    def along(self, lines: Iterable[Line]) -> Route:
        """The checks of the writes in the statements that hold these lines, as far as they stay among them."""
        spans = frozenset(self.units.at(*line).span for line in lines)
        return Route(spans, dict.fromkeys(spans, 0))

    def towards(self, lines: Iterable[Line]) -> Route:
        """Every check that may get there: of a write in what they are among the first callers of, and so on."""
        away = dict.fromkeys((self.units.at(*line) for line in lines), 0)
        callers = list(away)
        for level in range(1, limits.CALLER_LEVELS + 1):
            callers = list(dict.fromkeys(unit for unit in self._called_by(set(callers)) if unit not in away))
            away |= dict.fromkeys(callers, level)
        stops = {unit.span: level for unit, level in away.items()}
        return Route(frozenset(stops), stops)

    def _called_by(self, callers: set[Unit]) -> Iterator[Unit]:
        words = {word for unit in callers for chain in unit.chains for word in chain.split(".")}
        words -= {*CALLED_AS_MODULE, *(word for word in words if word.startswith("__"))}
        for path in sorted({path for word in words for path in self._homes.get(word, ())}):
            for unit in self.units.of(path):
                if unit not in callers and not words.isdisjoint(_DEFINED.findall(unit.code)):
                    entries = (
                        Entry("function", path, name, (first, last))
                        for name, first, last in unit.definitions
                        if name.rpartition(".")[2] in words
                    )
                    lines = (line for entry in entries for line in self._search.callers(entry))
                    yield from [unit] * any(self.units.at(*line) in callers for line in lines)

    def _can_be_run(self, unit: Unit) -> bool:
        """As in `adapt` of the survey, only a `forward` or a training loop can prove a fault."""
        if self._unproven or any(sign in unit.code for sign in _SIGNS_OF_A_RUN):
            return not unit.is_import
        goals = self._outline.goal_lines(self._outline.trainers(""), unit.path)
        return any(unit.first <= line <= unit.last for line in goals)

    def _is_dynamic(self, script: str) -> bool:
        files = self._outline.closure([script])
        return any(self._outline.imports_by_name(one) or _LOADS_BY_NAME.search(self._tree.text(one)) for one in files)

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._tree.python_paths:
            for name in set(_DEFINED.findall(self._tree.text(path))):
                found[name].append(path)
        return found

    @cached_property
    def _size(self) -> int:
        return sum(len(self._tree.lines(path)) for path in self._tree.python_paths)

    @cached_property
    def _runnable_lines(self) -> int:
        if self._unproven:
            return self._size
        paths = (path for path in self._tree.python_paths if any(s in self._tree.text(path) for s in _SIGNS_OF_A_RUN))
        return sum(_length(unit) for path in paths for unit in self.units.of(path) if self._can_be_run(unit))


def _length(unit: Unit) -> int:
    return unit.last - unit.first + 1
