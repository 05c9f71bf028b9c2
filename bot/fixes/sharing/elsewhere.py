"""What the rest of the repository may do to a class, in files that the run need not have read."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Final

from bot.source import SourceTree

_CLASS: Final = re.compile(rb"class\s+(\w+)\s*\(([^)]*)\)")
_SET_FROM_OUTSIDE: Final = re.compile(rb"\.(?<!self\.)(\w+) ?=[^=]|setattr\([^,]+, ?['\"](\w+)")


class Elsewhere:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree

    @cached_property
    def _children(self) -> dict[str, list[tuple[str, str]]]:
        """By the name of a base: the path and name of each class that lists it."""
        index: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for path in self._tree.python_paths:
            for name, bases in _CLASS.findall(self._tree.read(path)):
                for base in bases.split(b","):
                    index[base.strip().rpartition(b".")[2].decode(errors="replace")].append((path, name.decode()))
        return index

    @cached_property
    def set_from_outside(self) -> frozenset[str]:
        """The attributes that some code assigns on an object other than `self`."""
        sources = map(self._tree.read, self._tree.python_paths)
        matches = (match for source in sources for match in _SET_FROM_OUTSIDE.findall(source))
        return frozenset((dotted or named).decode() for dotted, named in matches)

    def subclasses(self, name: str) -> Iterator[tuple[str, ast.ClassDef]]:
        pending, seen = [name], set[tuple[str, str]]()
        while pending:
            for path, child in set(self._children.get(pending.pop(), ())) - seen:
                seen.add((path, child))
                pending.append(child)
                module = self._tree.parse(path)
                parts = ast.walk(module) if module else ()
                yield from ((path, part) for part in parts if isinstance(part, ast.ClassDef) and part.name == child)
