"""What the interpreter is told about the run that it imitates."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Final, NamedTuple

from bot.engine.machine import Hints
from bot.model.kinds import Error
from bot.model.versions import CURRENT_TORCH, Version


class Variant(NamedTuple):
    """How a run differs from the reported one."""

    through: tuple[tuple[str, int], ...] = ()  # lines that it gets to, whichever option or constant that takes
    start: tuple[str, int] | None = None  # it runs only the class or function of this line, with every option open
    torch: Version | None = None


AS_REPORTED: Final = Variant()


@dataclass(frozen=True)
class Context:
    versions: tuple[Version, ...] = (CURRENT_TORCH,)  # the torch versions to consider, likeliest first
    device: str | None = None
    hints: Hints = field(default_factory=Hints)
    files: tuple[str, ...] = ()  # repository files that the report names
    commands: tuple[tuple[str, ...], ...] = ()
    sizes: tuple[int, ...] = ()  # the dimensions in the message
    blames_state: bool = True  # the tensor may be a weight or a state, which only a second training step can show
    suspects: tuple[str, ...] = ()  # classes worth reaching: of several configs, one that names them is chosen
    errors: frozenset[Error] = frozenset({Error.OVERWRITTEN_SAVE})  # whose faults are looked for

    def commands_of(self, script: str) -> list[tuple[str, ...]]:
        name = script.rpartition("/")[2]
        return [command for command in self.commands if command and command[0].rpartition("/")[2] == name]

    def command_for(self, script: str) -> tuple[str, ...]:
        return next(iter(self.commands_of(script) or self.commands), ())
