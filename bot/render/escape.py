"""Keeps other people's text inert in Markdown and on a terminal."""

from __future__ import annotations

import re
from urllib.parse import quote

MAX_INLINE = 300

# Controls, line separators, invisible and direction-changing characters, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)
_WORD = re.compile(r"(?:`[^`]+`|\S)+")
_WORD_WITH_CODE = re.compile(r"""([("']*)`([^`]+)`([a-z'".,;:)]*)""")
# What GitHub would turn into a mention, a reference, a link, HTML or formatting.
_ACTIVE = re.compile(r"[@#<>`\\*~|$&]|\][(:\[]|:/|www\.|gh-\d|(?<![a-z0-9])_", re.IGNORECASE)


def visible(text: str) -> str:
    """Spells out every character that could drive a terminal or disguise code. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda match: _spell(ord(match[0])), text)


def _spell(point: int) -> str:
    if 0xDC80 <= point <= 0xDCFF:  # a byte that was not UTF-8
        point -= 0xDC00
    return f"\\x{point:02x}" if point < 0x100 else f"\\u{point:04x}"


def one_line(text: str, limit: int = MAX_INLINE) -> str:
    """Visible text on one line. The middle goes first, since a path's end says the most."""
    if len(text) > 2 * limit:
        text = text[:limit] + text[-limit:]
    text = visible(text).replace("\n", "\\n").replace("\t", "\\t")
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def inert(text: str) -> str:
    """Visible text that opens no HTML comment: the App finds its marker in the raw body, fenced or not."""
    return visible(text).replace("<!--", "<!\\--")


def code(text: str) -> str:
    """An inline code span."""
    # "]:" inside a link's text at the start of a line would make the line a link definition.
    text = inert(one_line(text)).replace("]:", "]\\:") or " "
    ticks = "`" * (_longest_backtick_run(text) + 1)
    padding = " " if text[0] == "`" or text[-1] == "`" else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fence(text: str, language: str = "") -> str:
    """A fenced block. It must start in the first column of a line."""
    text = inert(text.replace("\r\n", "\n")).removesuffix("\n")
    ticks = "`" * max(3, _longest_backtick_run(text) + 1)
    return f"{ticks}{language}\n{text}\n{ticks}"


def prose(text: str) -> str:
    """A sentence on one line. Its code spans stay, and any other word that could act becomes one."""
    return " ".join(map(_inert_word, _WORD.findall(one_line(" ".join(text.split()), 2 * MAX_INLINE))))


def _inert_word(word: str) -> str:
    match = _WORD_WITH_CODE.fullmatch(word)
    if match and not _ACTIVE.search(match[3]):
        return f"{match[1]}{code(match[2])}{match[3]}"
    return code(word) if _ACTIVE.search(word) else word


def url(address: str) -> str:
    """An address that cannot end its link, or the quotes of a shell command."""
    return quote(address, safe="/:#?=%+,", errors="backslashreplace")


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
