"""Our own mistakes: a visible gap for users, and fatal where `INPLACE_DOCTOR_STRICT` is set, as in the tests."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Final

from bot.model.gaps import Gap, GapKind

STRICT: Final = "INPLACE_DOCTOR_STRICT"


def raise_if_strict(error: Exception) -> None:
    if os.environ.get(STRICT):
        raise error


def gap_for(error: Exception, path: str = "", line: int = 0) -> Gap:
    if isinstance(error, RecursionError):
        return Gap(GapKind.LIMIT, "the code is nested too deeply to follow", path, line)
    if isinstance(error, MemoryError):
        raise error
    raise_if_strict(error)
    return Gap(GapKind.INTERNAL_ERROR, f"inplace-doctor failed with an internal {type(error).__name__}", path, line)


def internal_errors(gaps: Iterable[Gap]) -> tuple[str, ...]:
    """One sentence for each kind of error, for a result's list of limits."""
    return tuple(dict.fromkeys(f"Part of the code was not checked: {gap.detail}." for gap in gaps))
