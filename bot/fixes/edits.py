"""Applies edits to a file's bytes, and leaves every other byte as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from bot.source import SourceTree
from bot.source.text import split_lines

Position = tuple[int, int]  # a line from 1 and a column in UTF-8 bytes, as `ast` counts them
_NOTEBOOK_LINE: Final = re.compile(r'([ \t]*)("(?:[^"\\]|\\.)*")(,?[ \t]*)(\r?\n)')


class Unfit(Exception):
    """This edit cannot be made, or would not be sound, in this code."""


class Edit(NamedTuple):
    path: str
    start: Position
    end: Position
    text: str  # its line ends are "\n"; the file gets its own kind


def index_of(line: str, column: int) -> int:
    """The character at a byte column. The parser saw one "?" for each undecodable byte."""
    return column if line.isascii() else len(line.encode("utf-8", "replace")[:column].decode("utf-8", "ignore"))


def apply(tree: SourceTree, edits: Iterable[Edit]) -> dict[str, bytes]:
    """The new content of each edited file. Equal edits count once, and insertions at one place keep their order."""
    by_path: dict[str, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        by_path.setdefault(edit.path, []).append(edit)
    return {path: _rewrite(tree, path, own) for path, own in by_path.items()}


def _rewrite(tree: SourceTree, path: str, edits: list[Edit]) -> bytes:
    data, encoding = tree.read(path), tree.encoding(path)
    raw = data.decode(encoding, "surrogateescape")
    if raw.encode(encoding, "surrogateescape") != data:
        raise Unfit
    old = split_lines(tree.text(path), keepends=True)
    new = _edited_lines(old, edits)
    text = _in_notebook(raw, old, new) if path.endswith(".ipynb") else "".join(new)
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeError as error:
        raise Unfit from error


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _edited_lines(old: list[str], edits: list[Edit]) -> list[str]:
    """What stands in place of each old line: nothing, one line or several."""
    lines = list(old)
    final = "" if _ending(old[-1]) else (_ending(old[0]) or "\n")
    lines[-1] += final
    endings = [_ending(line) for line in lines]
    limit = (len(lines) + 1, 0)
    for edit in reversed(sorted(edits, key=lambda edit: (edit.start, edit.end))):  # noqa: C413 (ties must reverse too)
        if edit.end > limit:
            raise Unfit
        limit = edit.start
        first, last = edit.start[0] - 1, edit.end[0] - 1
        start, text = index_of(old[first], edit.start[1]), edit.text.replace("\n", endings[first])
        if last == first:
            lines[first] = lines[first][:start] + text + lines[first][index_of(old[first], edit.end[1]) :]
            continue
        lines[first:last] = [lines[first][:start] + text, *[""] * (last - first - 1)]
        if edit.end[1]:
            lines[last] = lines[last][index_of(old[last], edit.end[1]) :]
    if final:
        last = max((number for number, line in enumerate(lines) if line), default=0)
        lines[last] = lines[last].removesuffix(_ending(lines[last]))
    return lines


def _in_notebook(raw: str, old: list[str], new: list[str]) -> str:
    """Rewrites the JSON strings of the changed lines. Each must stand alone on its line, as Jupyter saves them."""
    lines = split_lines(raw, keepends=True)
    for number, (before, after) in enumerate(zip(old, new, strict=True)):
        if before == after:
            continue
        match = _NOTEBOOK_LINE.fullmatch(lines[number]) if number < len(lines) else None
        source = json.loads(match[2], strict=False) if match else None
        if match is None or source not in (before, before[:-1]):
            raise Unfit
        indent, literal, comma, ending = match.groups()
        pieces = split_lines(after if source == before else after.removesuffix("\n"), keepends=True)
        strings = [indent + json.dumps(piece, ensure_ascii="\\u" in literal) for piece in pieces or [""]]
        lines[number] = f",{ending}".join(strings) + comma + ending if pieces or "," not in comma else ""
    return "".join(lines)
