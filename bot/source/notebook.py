"""A notebook's code cells as one Python text, each line where the .ipynb file has it."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from bot.source.repair import parses
from bot.source.text import split_lines

_TOKEN = re.compile(r'("(?:[^"\\\n]++|\\.)*+"?)(\s*+:)?|[\[\]{}]')
_MAGIC = re.compile(r"(\s*)(?:%{1,2}[A-Za-z]|!(?!=)|\?|[\w.]+\?{1,2}\s*$|(?:pip3?|conda|cd|ls|mkdir) +[^\s=(,])")
_CAPTURED_MAGIC = re.compile(r"(\s*\w[\w, ]*=\s*)[!%]")
_FOREIGN_CELL = re.compile(r"\s*%%(?!(?:time|timeit|capture|prun|writefile|file|python3?)\b)")


@dataclass(frozen=True)
class NotebookCode:
    text: str
    moved: dict[int, int]  # line of `text` to line of the file, where several lines of code share one there
    cells: dict[int, tuple[int, int]]  # line of `text` to its code cell and its line in that


@dataclass
class _Cell:
    is_code: bool = False
    lines: list[tuple[int, str]] = field(default_factory=list)
    open_line: bool = False  # the last string had no newline, so the next one continues it

    def add(self, number: int, source: str) -> None:
        pieces = split_lines(source)
        if pieces and self.open_line:
            self.lines[-1] = (self.lines[-1][0], self.lines[-1][1] + pieces.pop(0))
        self.lines += [(number, piece) for piece in pieces]
        if source:
            self.open_line = not source.endswith(("\n", "\r"))


def notebook_code(raw: str) -> NotebookCode | None:
    """None if `raw` is no notebook."""
    if not raw.lstrip().startswith("{") or '"cells"' not in raw:
        return None
    lines: list[str] = []
    moved: dict[int, int] = {}
    cells: dict[int, tuple[int, int]] = {}
    for count, cell in enumerate(_code_cells(raw), 1):
        within = itertools.count(1)
        for (number, _), code in zip(cell.lines, _without_magics([code for _, code in cell.lines]), strict=True):
            lines += [""] * (number - 1 - len(lines))
            lines.append(code)
            cells[len(lines)] = count, next(within)
            if len(lines) != number:
                moved[len(lines)] = number
    return NotebookCode("".join(line + "\n" for line in lines), moved, cells)


def _code_cells(raw: str) -> Iterator[_Cell]:
    """Walks the JSON's tokens, because `json` tells no positions and gives up on a damaged file."""
    keys: list[str] = []  # for each open container, the key that it lies under
    key = ""
    cell, cell_depth = _Cell(), -1
    number, counted = 1, 0
    for token in _TOKEN.finditer(raw):
        if token[2]:
            key = token[1][1:-1]
            continue
        if token[1] is None and token[0] in "[{":
            if token[0] == "{" and cell_depth < 0 and keys[-1:] == ["cells"]:
                cell, cell_depth = _Cell(), len(keys) + 1
            keys.append(key)
        elif token[1] is None:
            if len(keys) == cell_depth:
                cell_depth = -1
                if cell.is_code:
                    yield cell
            del keys[-1:]
        elif cell_depth > 0 and len(keys) <= cell_depth + 1:
            name = key if len(keys) == cell_depth else keys[-1]
            if name == "cell_type":
                cell.is_code = token[1] == '"code"'
            elif name in ("source", "input"):  # "input" in format 3
                number += raw.count("\n", counted, token.start())
                counted = token.start()
                cell.add(number, _unquote(token[1]))
        key = ""


def _unquote(literal: str) -> str:
    try:
        return str(json.loads(literal, strict=False))
    except ValueError:
        return "\n"


def _without_magics(lines: list[str]) -> list[str]:
    if not any(_MAGIC.match(line) or _CAPTURED_MAGIC.match(line) for line in lines) or parses("\n".join(lines)):
        return lines
    if _FOREIGN_CELL.match("\n".join(lines)):
        return [""] * len(lines)
    cleaned: list[str] = []
    continued = False
    for line in lines:
        if continued:
            replacement = ""
        elif magic := _MAGIC.match(line):
            replacement = magic[1] and magic[1] + "pass"
        elif captured := _CAPTURED_MAGIC.match(line):
            replacement = captured[1] + "..."
        else:
            cleaned.append(line)
            continue
        cleaned.append(replacement)
        continued = line.endswith("\\")
    return cleaned
