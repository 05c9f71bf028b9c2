"""What every fault has, whichever of torch's errors it raises. Only a subclass knows of saves and writes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypedDict

from bot.autograd.events import Backward, Node, Trace, Write
from bot.autograd.guesses import UP_TO_THE_CALLER
from bot.engine import costs
from bot.engine.guards import ALWAYS, Guard
from bot.engine.sites import Site, covers
from bot.model.kinds import Error, Kind, Wording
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


@dataclass(frozen=True, eq=False, repr=False)
class Misuse(Fault):
    """A fault whose message has no fingerprint, so that only its wording and its traceback tie it to a report."""

    wordings: frozenset[Wording]  # all that its message may hold, on any release
    raised_at: Site  # where the traceback ends, unless `backward` raises it
    order: int  # when in the run
    backward: Backward | None  # the call that raises it, for some wordings or for all
    write: Write | None  # None: no write is at fault

    @property
    def causes(self) -> tuple[Site, ...]:
        write = self.write
        return (self.site, *filter(None, (write.flag, write.constructed) if write else (self.origin,)))

    @property
    def saved_at(self) -> tuple[Site, ...]:
        """Where anomaly mode's forward traceback may end."""
        return ()

    @property
    def tracked(self) -> tuple[Node, ...]:
        """It fails only because one of these needs a gradient. Empty if that does not matter."""
        return ()

    @property
    def is_certain(self) -> bool:
        """False where sampled loops or conditions on data may have led the run on a way that no real one takes."""
        return True


class Terms(TypedDict):
    guard: Guard
    cost: float
    guesses: tuple[str, ...]
    versions: Versions
    trace: Trace


def terms(trace: Trace, guard: Guard, *guesses: str, reaching: Guard = ALWAYS) -> Terms:
    """What it takes for a guard to hold, with some more guesses. `reaching` is what any training takes."""
    cost = max(trace.guards.cost(guard) - 0.8 * trace.guards.cost(reaching), 0.0) + costs.GUESS * len(guesses)
    assumed = (*trace.guards.assumptions(guard), *guesses)
    return Terms(guard=guard, cost=cost, guesses=assumed, versions=trace.versions, trace=trace)
