"""Finds the messages of the errors beside the overwritten save."""

from __future__ import annotations

from dataclasses import replace
from typing import Final

from bot.model.report import ErrorMessage
from bot.report.message import Message
from bot.report.patterns import Pattern
from bot.report.phrase import occurrences
from bot.report.wordings import WORDINGS

_MOST_PHRASES: Final = 200
_LONGEST_GAP: Final = 300  # between two phrases of one message
_LONGEST_LEAD: Final = 160  # from "RuntimeError:" to the first phrase
_PHRASES: Final = {phrase.letters: (error, phrase) for error, family in WORDINGS.items() for phrase in family.phrases}
_LAST_WORDS: Final = Pattern(
    r"after calling backward|the first time|out-of-place one|of the custom Function|to be tracked\)|more details"
    r"|inference_mode\(\)`|use it in autograd\.|performing the operation"
)


def find_neighbours(text: str) -> list[Message]:
    messages: list[Message] = []
    for start, end, letters in sorted(occurrences(text, _PHRASES))[:_MOST_PHRASES]:
        error, phrase = _PHRASES[letters]
        last = messages[-1] if messages else None
        if last and start < last.end:
            continue  # a shorter phrase within a longer one
        if last and last.details.kind is error and _goes_on(text[last.end : start]):
            wordings, releases = last.details.wordings | {phrase.wording}, last.details.releases or phrase.releases
            messages[-1] = Message(last.start, end, replace(last.details, wordings=wordings, releases=releases))
        elif phrase.stands_alone:
            details = ErrorMessage(kind=error, wordings=frozenset({phrase.wording}), releases=phrase.releases)
            messages.append(Message(_beginning(text, start), end, details))
    return [message._replace(end=_ending(text, message.end)) for message in messages]


def _goes_on(between: str) -> bool:
    return len(between) < _LONGEST_GAP and "Error:" not in between and "\n\n" not in between


def _beginning(text: str, start: int) -> int:
    """Just after the exception's name, which ties the message to the traceback above it."""
    before = text[max(start - _LONGEST_LEAD, 0) : start]
    lead = before.rpartition("Error:")[2]
    return start - len(lead) if lead != before and "\n" not in lead.strip() else start


def _ending(text: str, end: int) -> int:
    """Torch's advice is no part of the reporter's prose."""
    line = text[end : end + _LONGEST_GAP].partition("\n")[0]
    return end + max((found.end() for found in _LAST_WORDS.all(line)), default=0)
