"""Splits a file into its top-level statements, and says what each binds and mentions. Nothing is parsed."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, NamedTuple

from bot.search.outline import COMMENT_OR_STRING, Outline

EVERY_NAME: Final = "*"
Span = tuple[str, int, int]  # a file, and the first and last line of a statement

_START: Final = re.compile(r"\n(?=[^\W\d]|@)(?!(?:else|elif|except|finally)\b)")
_DEFINITION: Final = re.compile(r"\n([ \t]*+)(?:class|def|async +def) +(\w+)")
_IS_DEFINITION: Final = re.compile(r"\n(?:@|(?:class|def|async +def) )")
_IS_IMPORT: Final = re.compile(r"\n(?:import|from)\b[^;]*")
_IS_MAIN_GUARD: Final = re.compile(r'\nif\s*\(?\s*__name__\s*==\s*""\s*\)?:(?!.*\nel(?:se|if)\b)', re.DOTALL)
_IS_ASSIGNMENT: Final = re.compile(r"\n\w+(?: *, *\w+)* *(?::[^=\n]+)?=(?!=)")
_IMPORT: Final = re.compile(r"\n[ \t]*+(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|(?:\\\n|.)*)")
_INLINE_IMPORT: Final = re.compile(r"[;:] *(?=(?:import|from) )")
_IMPORTED: Final = re.compile(r"([\w.]+|\*)(?:[\s\\]+as[\s\\]+(\w+))?")
_TARGETS: Final = re.compile(r"\n[ \t]*+(?:del |for )?([^\n=]*?)(?:[-+*/|]?=(?!=)| in )|\bas (\w+)|(\w+) *:?=(?!=)")
_CHAIN: Final = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")
_DECORATOR: Final = re.compile(r"\n@([\w.]+)")
_WORD: Final = re.compile(r"\w+")
_STARTS_A_BLOCK: Final = re.compile(r":\s*\n\s*r?\Z")
_ANNOTATION: Final = re.compile(r"(\n[ \t]*+\w+) *:[^=\n]+=")


class Import(NamedTuple):
    module: str  # as written, with its leading dots; empty for `import name`
    name: str
    alias: str


@dataclass(eq=False)
class Unit:
    """A class, a function or any other statement at the top of a file."""

    path: str
    first: int
    last: int
    code: str = field(repr=False)  # as the outline has it
    file_lines: list[str] = field(repr=False)

    @property
    def span(self) -> Span:
        return self.path, self.first, self.last

    @cached_property
    def text(self) -> str:
        return "\n".join(self.file_lines[self.first - 1 : self.last])

    @property
    def is_blank(self) -> bool:
        """What precedes a file's first statement."""
        return not self.code.strip(' \t\n"')

    @cached_property
    def meaning(self) -> str:
        """The same after a change to its comments, docstrings, blank lines or line ends."""
        text = COMMENT_OR_STRING.sub(_without_prose, self.text)
        return "\n".join(filter(None, map(str.rstrip, text.split("\n"))))

    @property
    def is_definition(self) -> bool:
        return bool(_IS_DEFINITION.match(self.code))

    @property
    def is_import(self) -> bool:
        return bool(_IS_IMPORT.fullmatch(self.code))

    @property
    def is_main_guard(self) -> bool:
        return bool(_IS_MAIN_GUARD.match(self.code))

    @property
    def only_binds(self) -> bool:
        """Whether code that uses none of its names can ignore it."""
        return self.is_definition or self.is_import or self.is_main_guard or bool(_IS_ASSIGNMENT.match(self.code))

    @property
    def decorators(self) -> list[str]:
        return _DECORATOR.findall(self.code)

    def is_decorated_by(self, other: Unit) -> bool:
        return any(not other.names.isdisjoint(one.split(".")) for one in self.decorators)

    @cached_property
    def defined(self) -> frozenset[str]:
        """The classes and functions, also those under an `if`."""
        found = _DEFINITION.findall(self.code) if not self.is_main_guard else []
        return frozenset(name for indent, name in found if not (indent and self.is_definition))

    @cached_property
    def names(self) -> frozenset[str]:
        """What it binds for those who import the file. There may be too many."""
        if self.is_definition or self.is_main_guard:
            return self.defined
        if self.is_import:
            return frozenset(one.alias for one in imports_in(self.code))
        assigned = _WORD.findall(" ".join(map(" ".join, _TARGETS.findall(_without_arguments(self.code)))))
        return self.defined | {*assigned, *(one.alias for one in imports_in(self.code))}

    @cached_property
    def chains(self) -> frozenset[str]:
        """The names that it mentions, each with the attributes that follow."""
        return frozenset(() if self.is_import else _CHAIN.findall(self.code))

    @cached_property
    def roots(self) -> frozenset[str]:
        return frozenset(chain.partition(".")[0] for chain in self.chains)

    @cached_property
    def strings(self) -> frozenset[str]:
        """The literals that could name something."""
        found = () if "__all__" in self.names else COMMENT_OR_STRING.findall(self.text)
        return frozenset(text[1:-1] for text in found if text[0] != "#" and " " not in text)

    @cached_property
    def quoted_words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(" ".join(self.strings)))


def _without_prose(match: re.Match[str]) -> str:
    text, before = match[0], match.string[max(0, match.start() - 200) : match.start()]
    if text[0] == "#":
        return text if "inplace-doctor" in text else ""
    return "" if text[:3] in ('"""', "'''") and _STARTS_A_BLOCK.search(before) else text


def _without_arguments(code: str) -> str:
    """So that `f(rate=1)` binds nothing, and `rate: float = 1` only one name."""
    code, count = _ANNOTATION.sub(r"\1 =", code), 1
    while count:
        code, count = re.subn(r"\([^()]*\)(?! *=[^=]| in )", "", code)
    return code


def imports_in(code: str) -> list[Import]:
    if any(sign in code for sign in ("; import ", "; from ", ": import ", ": from ", ";import ", ";from ")):
        code = _INLINE_IMPORT.sub("\n", code)
    return [
        Import(module, name, alias or name.partition(".")[0])
        for module, names in _IMPORT.findall(code)
        for name, alias in _IMPORTED.findall(names)
    ]


def module_name(path: str) -> str:
    """The last part of the name that a file is imported by."""
    return posixpath.basename(posixpath.splitext(path)[0].removesuffix("__init__").rstrip("/"))


class Units:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.tree = outline, outline.tree
        self._units: dict[str, list[Unit]] = {}

    def of(self, path: str) -> list[Unit]:
        if path not in self._units:
            self._units[path] = self._split(path)
        return self._units[path]

    def at(self, path: str, line: int) -> Unit:
        units = self.of(path)
        return units[max(0, bisect_right(units, line, key=lambda unit: unit.first) - 1)]

    def _split(self, path: str) -> list[Unit]:
        code, starts, counted, depth = self.outline.code(path), [0], 0, 0
        for match in _START.finditer(code, 1):
            piece, counted = code[counted : match.start()], match.start()
            depth = max(0, depth + sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}")))
            if not depth and not piece.endswith("\\") and not _awaits_its_definition(code, starts[-1], counted):
                starts.append(counted)
        units, line = [], 1
        for start, end in zip(starts, [*starts[1:], len(code)], strict=True):
            count = code.count("\n", start, end)
            units.append(Unit(path, line, line + count - 1, code[start:end], self.tree.lines(path)))
            line += count
        return units


def _awaits_its_definition(code: str, start: int, end: int) -> bool:
    return code.startswith("\n@", start) and not _DEFINITION.search(code, start, end)
