"""Respells the syntax of later Pythons for an older parser. Nothing moves to another line or column."""

from __future__ import annotations

import re
from typing import Final

_GENERIC: Final = re.compile(r"^[ \t]*+(?:async[ \t]++)?(?:def|class)[ \t]++\w++[ \t]*+\[", re.MULTILINE)
_ALIAS: Final = re.compile(r"^[ \t]*+(type[ \t]++(\w++)[ \t]*+(?:\[[^=\n]*\][ \t]*+)?)=", re.MULTILINE)
_COMMENT_OR_QUOTE: Final = re.compile(r"""#[^\n]*|(?:\b([a-zA-Z]{1,2}))?("{3}|'{3}|"|')""")
_OTHER_QUOTE: Final = {'"': "'", "'": '"'}


def without_type_parameters(text: str, masked: str) -> str:
    """`masked` is the same text with its strings and comments covered."""
    characters = list(text)
    for match in _ALIAS.finditer(masked):
        characters[match.start(1) : match.end(1)] = match[2].ljust(len(match[1]))
    for match in _GENERIC.finditer(masked):
        start = end = match.end() - 1
        depth = 0
        while end < len(masked) and (depth := depth + (masked[end] == "[") - (masked[end] == "]")):
            end += 1
        if end == len(masked):
            continue
        # The list of parameters or bases now opens where the brackets did, which lets them span lines.
        characters[start : end + 1] = "(" + re.sub(r"[^\n]", " ", masked[start + 1 : end + 1])
        following = len(masked) - len(masked[end + 1 :].lstrip(" \t"))
        if masked[following : following + 1] == "(":
            characters[following] = " "
        else:
            characters[end] = ")"
    return "".join(characters)


def with_plain_fields(text: str) -> str:
    """In the fields of f-strings, swaps the quotes that would end the string and covers backslashes."""
    characters, position = list(text), 0
    while match := _COMMENT_OR_QUOTE.search(text, position):
        prefix, position = (match[1] or "").lower(), match.end()
        if match[2]:
            if prefix in ("t", "rt", "tr"):
                characters[match.start(1) : match.end(1)] = prefix.replace("t", "f")
            position = _read_string(text, characters, position, match[2], has_fields=bool({"f", "t"} & set(prefix)))
    return "".join(characters)


def _read_string(text: str, characters: list[str], position: int, quote: str, has_fields: bool) -> int:
    """Gives the position after the closing quote."""
    depth, inner = 0, ""
    while position < len(text) and (len(quote) == 3 or text[position] != "\n"):
        character = text[position]
        if not depth and text.startswith(quote, position):
            return position + len(quote)
        if character == "\\":
            if depth:
                characters[position : position + 2] = "__"
            position += depth > 0 or text[position + 1 : position + 2] not in ("{", "}")
        elif depth and character in _OTHER_QUOTE:
            is_delimiter = inner in ("", character)
            inner = ("" if inner else character) if is_delimiter else inner
            if len(quote) == 1:
                characters[position] = _OTHER_QUOTE[quote] if is_delimiter else "_"
        elif has_fields and not inner and character in "{}":
            if not depth and text.startswith(character * 2, position):
                position += 1
            else:
                depth = max(depth + (1 if character == "{" else -1), 0)
        position += 1
    return position
