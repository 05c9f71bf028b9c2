"""What every fault has, whichever of torch's errors it raises. Only a subclass knows of saves and writes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from bot.autograd.events import Trace
from bot.autograd.guesses import UP_TO_THE_CALLER
from bot.engine.guards import Guard
from bot.engine.sites import Site, covers
from bot.model.kinds import Error, Kind
from bot.model.versions import Versions


@dataclass(frozen=True, eq=False, repr=False)
class Fault(ABC):
    error: ClassVar[Error]

    kind: Kind
    guard: Guard
    cost: float  # of all that had to be assumed; see `costs`
    guesses: tuple[str, ...]
    versions: Versions  # the torch versions on which it fails
    trace: Trace

    @property
    @abstractmethod
    def site(self) -> Site:
        """The line to blame."""

    @property
    def origin(self) -> Site | None:
        """The one other place that makes it so."""
        return None

    @property
    def causes(self) -> tuple[Site, ...]:
        """Every place whose check this fault settles."""
        return (self.site,)

    def is_at(self, path: str, line: int) -> bool:
        return any(site.path == path and covers(site.node, line) for site in self.causes)

    @property
    def needs(self) -> tuple[str, ...]:
        """What code that we do not see would have to do. A fault that needs anything is latent."""
        return tuple(guess for guess in self.guesses if guess in UP_TO_THE_CALLER)
