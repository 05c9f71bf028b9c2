"""The table of callables that the interpreter implements itself, by dotted name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from bot.analysis.values import Args, Keywords, Native, Unknown, Value

if TYPE_CHECKING:
    from bot.analysis.machine import Machine

Implementation = Callable[["Machine", Args, Keywords], Value]
NATIVES: Final[dict[str, Native]] = {}


def native(names: str) -> Callable[[Implementation], Implementation]:
    """Register a function under each of the space-separated names. Summaries reach `intrinsic.*`."""

    def register(run: Implementation) -> Implementation:
        for name in names.split():
            NATIVES[name] = Native(run, name)
        return run

    return register


def argument(args: Args, keywords: Keywords, position: int, name: str = "", default: Value | None = None) -> Value:
    return args[position] if position < len(args) else keywords.get(name) or default or Unknown(name)
