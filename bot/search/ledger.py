"""Accounts for every possible write."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Final

from bot.engine.sites import covers
from bot.faults.checkers import AnyFault
from bot.model.outcomes import Coverage, Outcome, Ruling
from bot.search.check import ruling_for
from bot.search.index import PossibleWrite, ruling_by_syntax, writes_in
from bot.search.outline import Outline

Line = tuple[str, int]
_WORST_FIRST: Final = list(Outcome)


class Ledger:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._writes: dict[str, dict[int, PossibleWrite]] = {}
        self._rulings: dict[Line, dict[Hashable, Ruling]] = {}

    def writes_in(self, path: str) -> dict[int, PossibleWrite]:
        if path not in self._writes:
            self._writes[path] = writes_in(self._outline, path)
        return self._writes[path]

    def note(self, write: PossibleWrite, ruling: Ruling | None, context: Hashable = None) -> None:
        """A write has one ruling for each `context` that it was checked in. None withdraws it."""
        rulings = self._rulings.setdefault((write.path, write.line), {})
        rulings.pop(context, None)
        rulings.update({context: ruling} if ruling else {})

    def credit(self, fault: AnyFault, is_reported: bool = False) -> None:
        """Any run may confirm a write, also one that the text did not give away."""
        if fault.write is None:
            return
        sites = [site for site in fault.causes if site.path in self._outline.tree and site.call.function]
        found = [one for site in sites for one in self.writes_in(site.path).values() if covers(site.node, one.line)]
        for site in () if found else sites[:1]:
            found = [PossibleWrite(*site.key, "method", self._outline.lines(site.path)[site.line].strip())]
            self.writes_in(site.path)[site.line] = found[0]
        for write in found:
            ruling = ruling_for(fault, is_reported)
            self.note(write, ruling, ruling.outcome)

    def ruling(self, write: PossibleWrite) -> Ruling | None:
        rulings = self._rulings.get((write.path, write.line), {}).values()
        return min(rulings, key=lambda one: _WORST_FIRST.index(one.outcome)) if rulings else ruling_by_syntax(write)

    def coverage(
        self,
        paths: Iterable[str],
        otherwise: Callable[[PossibleWrite], Ruling],
        reword: Callable[[Ruling], Ruling] = lambda ruling: ruling,
    ) -> Coverage:
        rulings = (self.ruling(one) or otherwise(one) for path in paths for one in self.writes_in(path).values())
        counts = Counter((ruling.outcome, ruling.reason) for ruling in map(reword, rulings))
        return Coverage(tuple((outcome, reason, count) for (outcome, reason), count in counts.most_common()))
