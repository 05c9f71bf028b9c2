"""Tells which faulty lines of a new tree are faulty lines of the old one, however they were moved."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from bot.scan.change import Change
from bot.scan.units import Units
from bot.search.check import statement_at
from bot.search.ledger import Line
from bot.search.notes import own_nodes


class _Statement(NamedTuple):
    shape: tuple[object, ...]  # the same after its variables are renamed
    variables: tuple[str, ...]


class Pairing:
    def __init__(self, change: Change) -> None:
        self.change, self._old, self._new = change, change.old, change.new
        self._kept = cache(self._find_kept)
        self._statement = cache(_statement)
        self._scope_lines = cache(_lines_by_scope)

    def kept_from(self, line: Line) -> Line | None:
        """Where a line was, if it is still in its function and in its order there."""
        path, number = line
        if path not in self.change.paths:
            return line
        former = self._kept(path, _scope(self._new, line)).get(number)
        return None if former is None else (path, former)

    def origins(self, line: Line) -> list[Line]:
        """The lines of the old tree that this one may be."""
        if former := self.kept_from(line):
            return [former]
        wanted = self._statement(self._new, line)
        signs = [part for part in wanted.shape if isinstance(part, str)]
        return [
            one
            for path in self.change.python_paths
            if all(sign in self._old.tree.text(path) for sign in signs)
            for one in _lines_of(self._old, path, wanted.shape[:1])
            if self._statement(self._old, one).shape == wanted.shape and self._is_gone(one) and self._may_be(line, one)
        ]

    def pairs(self, new: Iterable[Line], old: Collection[Line]) -> dict[Line, Line]:
        """Each old line accounts for one new line, so a copy of it is left over."""
        options = [(line, one) for line in new for one in self.origins(line) if one in old]
        found: dict[Line, Line] = {}
        for line, one in sorted(options, key=lambda pair: self._likeness(*pair), reverse=True):
            if line not in found and one not in found.values():
                found[line] = one
        return found

    def _may_be(self, line: Line, former: Line) -> bool:
        """`out += x` is written in many places, so more than the line has to agree."""
        is_same_scope, is_same_code, _, _, surroundings = self._likeness(line, former)
        return is_same_scope or surroundings >= (0.3 if is_same_code else 0.7)

    def _likeness(self, line: Line, former: Line) -> tuple[bool, bool, bool, bool, float]:
        scope = _scope(self._new, line)
        is_same_name = posixpath.basename(line[0]) == posixpath.basename(former[0])
        return (
            scope == _scope(self._old, former) and (bool(scope) or is_same_name),
            self._statement(self._new, line) == self._statement(self._old, former),
            line[0] == former[0],
            is_same_name,
            SequenceMatcher(None, self._around(self._new, line), self._around(self._old, former)).ratio(),
        )

    def _around(self, units: Units, line: Line) -> list[str]:
        lines = self._scope_lines(units, line[0]).get(_scope(units, line), {})
        nearest = sorted(lines, key=lambda number: abs(number - line[1]))[:7]
        return [lines[number] for number in sorted(nearest)]

    def _is_gone(self, former: Line) -> bool:
        return former[1] not in self._kept(former[0], _scope(self._old, former)).values()

    def _find_kept(self, path: str, scope: tuple[str, ...]) -> dict[int, int]:
        before, after = (self._scope_lines(units, path).get(scope, {}) for units in (self._old, self._new))
        blocks = SequenceMatcher(None, [*before.values()], [*after.values()], autojunk=False).get_matching_blocks()
        old, new = list(before), list(after)
        return {new[b + n]: old[a + n] for a, b, size in blocks for n in range(size)}


def _scope(units: Units, line: Line) -> tuple[str, ...]:
    return tuple(units.outline.enclosing(*line))


def _lines_by_scope(units: Units, path: str) -> dict[tuple[str, ...], dict[int, str]]:
    """Without white space and comments."""
    found: dict[tuple[str, ...], dict[int, str]] = {}
    for number, line in enumerate(units.outline.lines(path)):
        if code := "".join(line.split()):
            found.setdefault(_scope(units, (path, number)), {})[number] = code
    return found


def _lines_of(units: Units, path: str, kinds: tuple[object, ...]) -> list[Line]:
    module = units.tree.parse(path)
    statements = (node for node in (ast.walk(module) if module else ()) if isinstance(node, ast.stmt))
    nodes = (node for statement in statements if type(statement) in kinds for node in own_nodes(statement))
    return [(path, number) for number in sorted({getattr(node, "lineno", 0) for node in nodes} - {0})]


def _statement(units: Units, line: Line) -> _Statement:
    statement = statement_at(units.tree.parse(line[0]), line[1])
    nodes = own_nodes(statement) if statement else []
    shape = (getattr(node, "attr", None) or type(node) for node in nodes)
    return _Statement(tuple(shape), tuple(node.id for node in nodes if isinstance(node, ast.Name)))
