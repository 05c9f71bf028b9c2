"""Where the lines of a tree have gone in a patched copy of it."""

from __future__ import annotations

import difflib

from bot.autograd.context import Variant
from bot.engine.sites import Site
from bot.source import SourceTree

Line = tuple[str, int]


class LineMap:
    def __init__(self, original: SourceTree, patched: SourceTree) -> None:
        self.original, self.patched = original, patched
        self._origins: dict[str, dict[int, int]] = {}

    def line_of(self, site: Site) -> Line:
        """Where a site of the patched tree was in the original."""
        path = site.path
        if self.patched.read(path) == self.original.read(path):
            return site.key
        return path, self._lines(path).get(site.line, 0)

    def _lines(self, path: str) -> dict[int, int]:
        if path not in self._origins:
            matcher = difflib.SequenceMatcher(None, self.original.lines(path), self.patched.lines(path))
            self._origins[path] = {
                new + 1: min(old_start + new - new_start, max(old_end - 1, old_start)) + 1
                for _, old_start, old_end, new_start, new_end in matcher.get_opcodes()
                for new in range(new_start, new_end)
            }
        return self._origins[path]

    def line_now(self, path: str, line: int) -> int:
        """Where a line of the original is in the patched tree."""
        if self.patched.read(path) == self.original.read(path):
            return line
        return max((new for new, old in self._lines(path).items() if old == line), default=line)

    def moved(self, variant: Variant) -> Variant:
        """For the patched tree."""
        through = tuple((path, self.line_now(path, line)) for path, line in variant.through)
        start = variant.start and (variant.start[0], self.line_now(*variant.start))
        return variant._replace(through=through, start=start)
