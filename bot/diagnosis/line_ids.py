"""Names for lines that stay the same when the lines move."""

from __future__ import annotations

import ast
import hashlib
from collections import Counter
from collections.abc import Collection
from typing import Final

from bot.diagnosis.findings import place_at
from bot.model.diagnosis import Place
from bot.model.report import PASTED
from bot.source import SourceTree

_FILE_DIGITS: Final = 6  # an ID starts with its file's, so that only that file is read to find it
_LINE_DIGITS: Final = 10


def id_of(tree: SourceTree, place: Place) -> str:
    """It covers the file, the enclosing definitions, the code without spaces or comment, and which repeat that is."""
    ids = _ids_in(tree, place.path)
    # A notebook may pack several lines of code into one of the file's.
    line = next((n for n in ids if tree.cell_at(place.path, n) == place.cell), 0) if place.cell else place.line
    return ids.get(line) or _id(place.path, place.line)  # a package that was not read


def lines_with(tree: SourceTree, wanted: Collection[str]) -> dict[tuple[str, int], Place]:
    """By path and line, those that the source still has."""
    files = {line_id[:_FILE_DIGITS] for line_id in wanted}
    return {
        (path, line): place_at(tree, path, line, line, "")
        for path in dict.fromkeys((*tree.python_paths, PASTED))
        if files and _digest(path, _FILE_DIGITS) in files
        for line, line_id in _ids_in(tree, path).items()
        if line_id in wanted
    }


def _ids_in(tree: SourceTree, path: str) -> dict[int, str]:
    scopes: dict[int, tuple[str, ...]] = {}
    for node in ast.walk(tree.parse(path) or ast.Module([], [])):  # outer definitions come first
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            scope = (*scopes.get(node.lineno, ()), node.name)
            scopes.update(dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), scope))
    ids, repeats = {}, Counter[object]()
    for line, text in enumerate(tree.lines(path), 1):
        statement = scopes.get(line, ()), "".join(text.partition("#")[0].split())
        repeats[statement] += 1
        ids[line] = _id(path, (statement, repeats[statement]))
    return ids


def _id(path: str, line: object) -> str:
    return _digest(path, _FILE_DIGITS) + _digest(line, _LINE_DIGITS)


def _digest(value: object, digits: int) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:digits]
