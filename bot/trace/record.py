"""What one run computed, read back from the events that its processes left."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bot.trace.agent import Fault


class Sketch(NamedTuple):
    """See `inside/sketch.py`."""

    shape: tuple[int, ...] = ()
    dtype: str = ""
    norm: float = 0.0
    sums: tuple[float, ...] = ()
    not_finite: int = 0
    unreadable: str | None = None


class Event(NamedTuple):
    """See `inside/recorder.py`."""

    kind: str
    passes: int  # the backward passes that had ended before it
    steps: int  # the optimizer steps, likewise
    values: Mapping[str, Sketch | None]
    optimizer: int = 0
    random_state: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Record:
    log: Path  # the command's output
    status: int = 0
    seconds: float = 0.0
    processes: Mapping[str, list[Event]] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    traced: bool = True
    exception: str | None = None  # the first that ended a process, or else the output's last line
    loaded: frozenset[str] = frozenset()  # the patched files that it ran
    lacks_hooks: bool = False
    timed_out: bool = False

    def events(self, *kinds: str) -> Iterator[Event]:
        return (event for events in self.processes.values() for event in events if event.kind in kinds)

    @property
    def failures(self) -> dict[str, int]:
        """For each process that met an error that the tracer knows, the backward passes that it had ended by then."""
        return {name: e.passes for name, events in self.processes.items() for e in events if e.kind == "failed"}

    @property
    def other_error(self) -> str | None:
        """The name of the error that it failed with, unless that is the overwritten save."""
        return next((event.error for event in self.events("failed")), None)

    @property
    def was_halted(self) -> bool:
        return any(self.events("failed", "stopped"))

    @property
    def trouble(self) -> str | None:
        """How the run went wrong, if not by such an error: the rest of a sentence that begins with "it"."""
        if raised := next(self.events("raised"), None):
            return f"raised {raised.error}"
        if self.timed_out:
            return f"had not got there after {self.seconds:.0f} s"
        if self.was_halted or not self.status:
            return None
        ending = f"ended with status {self.status}" if self.status > 0 else f"was killed by signal {-self.status}"
        return f"{ending}: {self.exception}" if self.exception else ending


def _sketch(fields: dict[str, Any] | None) -> Sketch | None:
    if fields is None:
        return None
    frozen: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    return Sketch(**frozen)


def parse_event(line: bytes) -> Event:
    fields = json.loads(line)
    return Event(**fields | {"values": {name: _sketch(one) for name, one in fields.get("values", {}).items()}})
