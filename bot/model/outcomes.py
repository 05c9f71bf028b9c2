"""What became of the writes that were checked."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from bot.model.gaps import Gap


class Outcome(StrEnum):
    CONFIRMED = "confirmed"  # a save, this write and a backward can happen together
    LATENT = "latent"  # it fails if the caller does something that we can name
    UNKNOWN = "unknown"  # gaps stopped the check
    REFUTED = "refuted"  # it cannot fail
    UNCHECKED = "unchecked"
    NOT_A_WRITE = "not-a-write"


class Ruling(NamedTuple):
    outcome: Outcome
    reason: str  # a clause in our own words, without repository or issue text
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """How many of the repository's possible writes had each outcome, by reason, the commonest first."""

    tally: tuple[tuple[Outcome, str, int], ...] = ()

    @property
    def writes(self) -> int:
        return sum(count for _, _, count in self.tally)

    def count(self, outcome: Outcome) -> int:
        return sum(count for _, count in self.reasons(outcome))

    def reasons(self, outcome: Outcome) -> list[tuple[str, int]]:
        return [(reason, count) for one, reason, count in self.tally if one == outcome]
