"""Finds the words of torch's message, however they were wrapped, spaced or marked up."""

from __future__ import annotations

import string
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from bot.report.wordings import WORDINGS

# Any one part is enough, since people cut the sentence at either end. The longest comes first.
_PARTS = (
    "oneofthevariablesneededforgradientcomputationhasbeenmodifiedbyaninplaceoperation",
    "neededforgradientcomputationhasbeenmodified",
    "variablesneededforgradientcomputation",
    "modifiedbyaninplaceoperation",
)
_CLUES: tuple[str, ...] = ("gradientcomputation", "modifiedbyaninplace", "expectedversion", "inplaceoperation")
_NEIGHBOURS = [phrase for family in WORDINGS.values() for phrase in family.phrases if phrase.stands_alone]
_CLUES += tuple(phrase.letters for phrase in _NEIGHBOURS)
_NOT_LETTERS = bytes(byte for byte in range(256) if chr(byte) not in string.ascii_letters)
_TO_SPACES = bytes.maketrans(_NOT_LETTERS, b" " * len(_NOT_LETTERS))
_CHINESE_CLUES = ("梯度计算", "计算梯度", "预期版本")


def may_hold_error(text: str) -> bool:
    letters = text.replace("&nbsp;", "").encode("ascii", "ignore").translate(None, _NOT_LETTERS).lower().decode()
    return any(clue in letters for clue in _CLUES) or any(clue in text for clue in _CHINESE_CLUES)


def occurrences(text: str, parts: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """The start and end of each occurrence of each part, found among the text's letters alone."""
    pieces = text.encode("ascii", "replace").translate(_TO_SPACES).lower().decode().split(" ")
    letters = "".join(pieces)
    letters_up_to = list(accumulate(map(len, pieces)))

    def position(letter: int) -> int:
        return letter + bisect_right(letters_up_to, letter)  # one character was dropped after each piece

    for part in parts:
        start = letters.find(part)
        while start >= 0:
            yield position(start), position(start + len(part) - 1) + 1, part
            start = letters.find(part, start + len(part))


def find_phrases(text: str) -> list[tuple[int, int]]:
    """Those of the overwritten save."""
    merged: list[tuple[int, int]] = []
    for start, end, _ in sorted(occurrences(text, _PARTS)):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def first_mention(text: str) -> int:
    """Roughly where a text too long to clean has the error, or -1."""
    for clue in ("is at version", "for gradient computation", "by an inplace operation", *_CHINESE_CLUES):
        if (position := text.find(clue)) >= 0:
            return position
    return next((position for phrase in _NEIGHBOURS if (position := text.find(phrase.text)) >= 0), -1)
