"""Repeats a call to GitHub that may work later, for commands that have no job queue to do it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from bot.github import GitHubError, RateLimited, Transient

ATTEMPTS = 5
_T = TypeVar("_T")


@dataclass(frozen=True)
class Patience:
    retry_seconds: float
    longest_wait: float
    on_wait: Callable[[GitHubError, float], None]

    def __call__(self, attempt: Callable[[], _T]) -> _T:
        for failures in range(ATTEMPTS - 1):
            try:
                return attempt()
            except (Transient, RateLimited) as error:
                pause = error.wait_seconds if isinstance(error, RateLimited) else self.retry_seconds * 2**failures
                if pause > self.longest_wait:
                    raise
                self.on_wait(error, pause)
                time.sleep(pause)
        return attempt()
