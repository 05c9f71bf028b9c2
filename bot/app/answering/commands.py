"""Finds `/diagnose` in a comment: at the start of a line, outside quotes and code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache

from markdown_it import MarkdownIt

_COMMAND = re.compile(r" {0,3}/diagnose(?:[ \t]+(fix|off))?(?=$|\s|[:,!]|\.(?!\w))", re.IGNORECASE | re.ASCII)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)(?=[\s>])", re.IGNORECASE)
_CODE_SPAN_OR_COMMENT = re.compile(r"\\.|`+|<!--", re.DOTALL)


class Command(StrEnum):
    DIAGNOSE = "diagnose"
    FIX = "fix"
    OFF = "off"


@lru_cache(maxsize=128)  # a job reads its thread three times
def read_command(body: str) -> Command | None:
    """The comment's first command."""
    lines = re.split(r"\r\n|\r|\n", body)
    if any(map(_COMMAND.match, lines)):
        for line in _spoken_lines(lines):
            if match := _COMMAND.match(line):
                return Command((match[1] or "diagnose").lower())
    return None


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
        else:
            continue
        parts += [text[kept_from : opening.start()], "_"]
        kept_from = position
    return "".join([*parts, text[kept_from:]])
