"""Regular expressions for strangers' text: compiled on first use, and never run without a time-out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TypeVar

import regex

TIMEOUT_SECONDS = 1.0

Match = regex.Match
_T = TypeVar("_T")
_timed_out: ContextVar[set[Pattern] | None] = ContextVar("timed_out", default=None)


@contextmanager
def watch_timeouts() -> Iterator[set[Pattern]]:
    """Collects the patterns that time out. Each is skipped for the rest of the block, which bounds the total."""
    patterns: set[Pattern] = set()
    token = _timed_out.set(patterns)
    try:
        yield patterns
    finally:
        _timed_out.reset(token)


class Pattern:
    """A pattern that times out finds nothing. `\\w` and `\\b` are ASCII, since Chinese prose has no spaces.

    Compiling costs more than matching, so `needs` lists lower-case strings of which a match must hold one.
    """

    def __init__(self, source: str, needs: tuple[str, ...] = ()) -> None:
        self._source = source
        self._needs = needs

    @cached_property
    def _compiled(self) -> regex.Pattern[str]:
        return regex.compile(self._source, regex.ASCII | regex.MULTILINE)

    def search(self, text: str) -> Match[str] | None:
        return self._run(text, lambda: self._compiled.search(text, timeout=TIMEOUT_SECONDS), None)

    def match(self, text: str) -> Match[str] | None:
        return self._run(text, lambda: self._compiled.match(text, timeout=TIMEOUT_SECONDS), None)

    def all(self, text: str) -> list[Match[str]]:
        return self._run(text, lambda: list(self._compiled.finditer(text, timeout=TIMEOUT_SECONDS)), [])

    def sub(self, replacement: str | Callable[[Match[str]], str], text: str) -> str:
        return self._run(text, lambda: self._compiled.sub(replacement, text, timeout=TIMEOUT_SECONDS), text)

    def _run(self, text: str, operation: Callable[[], _T], nothing: _T) -> _T:
        timed_out = _timed_out.get()
        if timed_out and self in timed_out:
            return nothing
        if self._needs and not any(map(text.lower().__contains__, self._needs)):
            return nothing
        try:
            return operation()
        except TimeoutError:
            if timed_out is not None:
                timed_out.add(self)
            return nothing
