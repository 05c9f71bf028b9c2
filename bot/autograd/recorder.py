"""The machine's state for autograd, and the table of the library functions that are implemented natively."""

from __future__ import annotations

from typing import Final

from bot.autograd.context import Context
from bot.autograd.events import Save, Tensor, Trace
from bot.engine.codebase import Codebase
from bot.engine.interpreter import Interpreter
from bot.engine.natives import Natives
from bot.engine.sites import Site
from bot.engine.values import Function, Instance, Unknown, Value

NATIVES: Final = Natives()
native: Final = NATIVES.register


class Recorder(Interpreter):
    model_base = "Module"

    def __init__(self, codebase: Codebase, context: Context, script: str, budget: int, tolerance: float) -> None:
        super().__init__(codebase, context.hints, script, budget, tolerance)
        self.context, self.trace = context, Trace(self.guards, frozenset(context.versions), self.record)
        self.has_live_graph = False
        self.weights: dict[Unknown, Tensor] = {}  # one parameter stands for all those of an unseen model
        self.consumers: dict[Unknown, Save] = {}  # for a batch that an unseen model was given
        self.inference_modes: dict[Value, Site] = {}  # where each such context manager was made
        self.inferred: dict[Unknown, Site] = {}  # what unseen code gave under this `inference_mode`
        self.command: tuple[str, ...] = context.command_for(script)
        self.config_rank = 0  # which of the plausible config files is read

    def library_object(self) -> Instance | None:
        """The innermost summarised object, such as an `nn.ReLU`, whose method is running."""
        frame = self.frame
        return frame.receiver if frame.fixed_site and isinstance(frame.receiver, Instance) else None

    def source_of(self, function: Function) -> str:
        lines = self.codebase.tree.lines(function.module.path)
        return "\n".join(lines[function.node.lineno - 1 : function.node.end_lineno])
