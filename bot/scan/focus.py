"""Chooses what a scan runs: everything, or only what can tell anything about some statements."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Final

from bot import limits
from bot.scan.influence import Influence, Seeds
from bot.scan.units import Span, Unit, Units
from bot.search.outline import Outline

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


class Focuser:
    def __init__(self, outline: Outline, *, unproven: bool) -> None:
        self._outline, self._tree, self._unproven = outline, outline.tree, unproven
        self.units = Units(outline)
        self._influence = Influence(self.units)

    def everything(self, scripts: list[str]) -> Focus:
        units = (unit for path in self._tree.python_paths for unit in self.units.of(path))
        return Focus(tuple(unit.span for unit in units if self._can_be_run(unit)), frozenset(scripts))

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
