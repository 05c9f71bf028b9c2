"""What differs between two trees: files, top-level statements and lines."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property

from bot.scan.influence import Seeds
from bot.scan.units import EVERY_NAME, Unit, Units, imports_in
from bot.source import SourceTree


class Change:
    def __init__(self, old: Units, new: Units) -> None:
        self.old, self.new = old, new
        paths = sorted({*old.tree.paths, *new.tree.paths})
        self.paths = [path for path in paths if _differs(old.tree, new.tree, path)]
        self.touched = cache(self._touched)

    @cached_property
    def python_paths(self) -> list[str]:
        return [path for path in self.paths if path.endswith((".py", ".ipynb"))]

    def seeds(self) -> Seeds:
        """The statements that may now do something else. One that was only reworded in its comments is not one."""
        seeds = Seeds(configs=[path for path in self.paths if path not in self.python_paths])
        for path in self.python_paths:
            before, after = self.old.of(path), self.new.of(path)
            imports = [
                {one for unit in units if unit.is_import for one in imports_in(unit.code)} for units in (before, after)
            ]
            gone, come = _differing(before, after)
            names = {one.alias for one in imports[0] ^ imports[1]} | {name for unit in gone for name in unit.names}
            if EVERY_NAME in names or not all(unit.only_binds for unit in (*gone, *come)):
                come = after
            elif any(not unit.is_definition for unit in gone):  # a script is run if any of its statements counts
                come += [unit for unit in after[:1] if unit not in come]
            seeds.units += come if path in self.new.tree else []
            seeds.symbols += [(path, name) for name in sorted(names)]
        return seeds

    def _touched(self, path: str) -> list[int]:
        """The lines that a diff shows as added, and those that follow what it shows as removed."""
        if path not in self.paths or path not in self.new.tree:
            return []
        before, after = self.old.tree.lines(self._former_path(path)), self.new.tree.lines(path)
        if path.endswith(".ipynb"):  # outputs between the cells read as blank lines
            before = [line for line in before if line]
        numbers = [n for n, line in enumerate(after, 1) if line or not path.endswith(".ipynb")]
        found: list[int] = []
        for tag, _, _, start, end in SequenceMatcher(None, before, [after[n - 1] for n in numbers]).get_opcodes():
            found += [] if tag == "equal" else numbers[start:end] or numbers[start : start + 1] or numbers[-1:]
        return found

    def _former_path(self, path: str) -> str:
        """As git has it: a file was renamed if one that is gone has most of its lines."""
        lines = set(self.new.tree.lines(path))
        gone = [] if path in self.old.tree else [one for one in self.paths if one not in self.new.tree]
        shared, former = max(((len(lines & {*self.old.tree.lines(one)}), one) for one in gone), default=(0, path))
        return former if 2 * shared > len(lines) else path


def _differs(old: SourceTree, new: SourceTree, path: str) -> bool:
    if (path in old) != (path in new):
        return True
    return old.read(path) != new.read(path) and old.lines(path) != new.lines(path)


def _differing(before: list[Unit], after: list[Unit]) -> tuple[list[Unit], list[Unit]]:
    before, after = list(_statements(before)), list(_statements(after))
    matcher = SequenceMatcher(None, [one.meaning for one in before], [one.meaning for one in after], autojunk=False)
    blocks = [block for block in matcher.get_opcodes() if block[0] != "equal"]
    gone = [unit for _, start, end, _, _ in blocks for unit in before[start:end]]
    return gone, [unit for _, _, _, start, end in blocks for unit in after[start:end]]


def _statements(units: list[Unit]) -> Iterator[Unit]:
    return (unit for unit in units if not unit.is_blank and not unit.is_import)
