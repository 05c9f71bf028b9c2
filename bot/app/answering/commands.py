"""Finds `/diagnose` in a comment: at the start of a line, outside quotes and code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt

_FLAGS = re.IGNORECASE | re.ASCII
_ENDS = r"(?=$|\s|[:,!]|\.(?!\w))"
_ALONE = r"(?=(?:,?[ \t]+please)?[ \t.!?]*$)"  # "/diagnose help me" asks for a diagnosis
_COMMAND = re.compile(
    rf" {{0,3}}/diagnose(?:[ \t]+(fix|off|wrong|undo|(?:--)?help{_ALONE}))?(?:{_ENDS}|(?<=help)\?)", _FLAGS
)
_SUSPECT = re.compile(r"[ \t]+(?:suspect[ \t]+)?#?(\d{1,3})(?=[ \t]*(?:$|[:,!(-]|\.(?!\w)))", _FLAGS)
_LINE = r"(?::|#L|,? line )(?P<line>\d{1,12})(?!\w)"
_NAMED_LINES = tuple(
    re.compile(rf":?[ \t]++{form}", _FLAGS)
    for form in (
        r"(?:\[[^\]]{0,500}\]\(|[<`])?(?P<path>https?://[^\s#?]{1,1000}+)(?<=[^/])(?:\?[^\s#]*+)?#L(?P<line>\d{1,12})",
        rf"`++ ?(?P<path>[^`]{{1,500}}?[^`.]\.[a-z]\w{{0,9}})`*+{_LINE}",
        rf"[\"'(]?(?!\w+://)(?P<path>[^\s`]{{1,500}}?\.[a-z]\w{{0,9}})[\"']?{_LINE}",
    )
)
_BEFORE_ARGUMENT = re.compile(r"(?:\A|\n) {0,3}/diagnose:?[ \t]{1,20}\[?\Z", _FLAGS)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)(?=[\s>])", re.IGNORECASE)
_CODE_SPAN_OR_COMMENT = re.compile(r"\\.|`+|<!--", re.DOTALL)


class Command(StrEnum):
    DIAGNOSE = "diagnose"
    FIX = "fix"
    OFF = "off"
    HELP = "help"
    LINE = "PATH:LINE"
    WRONG = "wrong"
    UNDO = "undo"

    @property
    def is_aside(self) -> bool:
        """It is answered below the diagnosis, and asks for none."""
        return self in (Command.HELP, Command.LINE)


class NamedLine(NamedTuple):
    path: str  # as typed, or a link's address: never trusted
    line: int


@lru_cache(maxsize=128)  # a job reads its thread three times
def read_command(body: str) -> Command | None:
    """The comment's first command."""
    match = _first_command(body)
    if match is None:
        return None
    if match[1]:
        return Command(match[1].lower().lstrip("-"))
    return Command.LINE if _line_after(match) else Command.DIAGNOSE


def named_line(body: str) -> NamedLine | None:
    """What a `/diagnose PATH:LINE` names."""
    found = _line_after(_first_command(body))
    if found is None:
        return None
    return NamedLine(unquote(found["path"]) if "://" in found["path"] else found["path"], int(found["line"]))


def without_aside(body: str) -> str:
    """To ask about a line is not to report it, and to ask for help is not to ask for a diagnosis. Neither is a clue."""
    command = _first_command(body)
    found = _line_after(command) or command
    return body.replace(found[0], " ", 1) if found else body


def named_suspect(body: str) -> int:
    """The number in `/diagnose wrong 2`, or else 1."""
    match = _first_command(body)
    found = match and _SUSPECT.match(match.string, match.end())
    return int(found[1]) if found else 1


def _line_after(command: re.Match[str] | None) -> re.Match[str] | None:
    if command is None or command[1]:
        return None
    return next(filter(None, (form.match(command.string, command.end()) for form in _NAMED_LINES)), None)


@lru_cache(maxsize=128)
def _first_command(body: str) -> re.Match[str] | None:
    lines = re.split(r"\r\n|\r|\n", body)
    if not any(map(_COMMAND.match, lines)):
        return None
    return next(filter(None, map(_COMMAND.match, _spoken_lines(lines))), None)


def _spoken_lines(lines: list[str]) -> Iterator[str]:
    """The lines that GitHub shows as the author's own prose."""
    quoted = open_tags = 0
    # Only blocks are parsed: CommonMark's inline rules are slow on hostile text, and so is deep nesting.
    for token in MarkdownIt("commonmark", {"maxNesting": 12}).disable("inline").parse("\n".join(lines)):
        if token.type.startswith("blockquote_"):
            quoted += token.nesting
        elif token.type in ("inline", "html_block") and token.map:
            text = _blank_code("\n".join(lines[slice(*token.map)]))
            for line in text.split("\n"):
                if not quoted and not open_tags:
                    yield line
                for closing in _QUOTING_TAG.findall(line):
                    open_tags = max(0, open_tags + (-1 if closing else 1))


def _blank_code(text: str) -> str:
    """Reduces each code span and HTML comment to one character, as they can run over several lines."""
    parts, kept_from, position = [], 0, 0
    while opening := _CODE_SPAN_OR_COMMENT.search(text, position):
        position = opening.end()
        if opening[0] == "<!--":
            end = text.find("-->", position)
            position = end + 3 if end >= 0 else len(text)
        elif opening[0][0] == "`" and (closing := re.compile(f"(?<!`){opening[0]}(?!`)").search(text, position)):
            position = closing.end()
            before = text[max(0, opening.start() - 40) : opening.start()]
            if _BEFORE_ARGUMENT.search(before) and "\n" not in text[opening.end() : position]:
                continue  # a path in backticks
        else:
            continue
        parts += [text[kept_from : opening.start()], "_"]
        kept_from = position
    return "".join([*parts, text[kept_from:]])
