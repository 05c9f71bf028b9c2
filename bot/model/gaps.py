"""What the analysis could not see or do. Not seen is not the same as not there."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class GapKind(StrEnum):
    UNSEEN_CODE = "unseen-code"
    NOT_REACHED = "not-reached"
    LIMIT = "limit"
    UNREADABLE = "unreadable"
    INTERNAL_ERROR = "internal-error"


class Gap(NamedTuple):
    kind: GapKind
    detail: str  # a clause in our own words, without repository or issue text
    path: str = ""
    line: int = 0
