"""What the interpreter is told about the run that it imitates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.model.versions import CURRENT_TORCH, Version


@dataclass(frozen=True)
class Context:
    versions: tuple[Version, ...] = (CURRENT_TORCH,)  # the torch versions to consider, likeliest first
    device: str | None = None
    frames: tuple[tuple[str, int], ...] = ()  # repository lines that the traceback shows, outermost first
    files: tuple[str, ...] = ()  # repository files that the report names
    commands: tuple[tuple[str, ...], ...] = ()
    sizes: tuple[int, ...] = ()  # the dimensions in the message
    words: frozenset[str] = field(default_factory=frozenset)
    settings: Mapping[str, object] = field(default_factory=dict)  # options that the report gives as name=value
    activation: str = ""  # the one that the message names, in lower case
    suspects: tuple[str, ...] = ()  # classes worth reaching: of several configs, one that names them is chosen

    @property
    def blames_state(self) -> bool:
        """The tensor may be a weight or a state, which only a second training step can show."""
        return not self.activation

    def commands_of(self, script: str) -> list[tuple[str, ...]]:
        name = script.rpartition("/")[2]
        return [command for command in self.commands if command and command[0].rpartition("/")[2] == name]

    def command_for(self, script: str) -> tuple[str, ...]:
        return next(iter(self.commands_of(script) or self.commands), ())
