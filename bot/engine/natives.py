"""Tables of the callables that are implemented natively, by dotted name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from bot.engine.values import Args, Keywords, Native, Unknown, Value

Implementation = Callable[[Any, Args, Keywords], Value]


class Natives(dict[str, Native]):
    def register(self, names: str, is_lazy: bool = False) -> Callable[[Implementation], Implementation]:
        """A decorator that lists a function under each of the space-separated names."""

        def add(run: Implementation) -> Implementation:
            self.update({name: Native(run, name, is_lazy) for name in names.split()})
            return run

        return add


BUILTINS: Final = Natives()
builtin: Final = BUILTINS.register


def argument(args: Args, keywords: Keywords, position: int, name: str = "", default: Value | None = None) -> Value:
    return args[position] if position < len(args) else keywords.get(name) or default or Unknown(name)
