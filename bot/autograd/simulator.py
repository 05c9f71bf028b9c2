"""Plugs autograd into the engine."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import Final

from bot.autograd import (
    backward,
    custom,
    functions,
    graph,
    indexing,
    modes,
    modules,
    optimizers,
    skipping,
    tensors,
    unseen,
    writes,
)
from bot.autograd.events import Load, Tensor, Trace
from bot.autograd.libraries import configs, functional, options, patterns, reflection, summaries
from bot.autograd.recorder import NATIVES, Recorder
from bot.engine import imports, objects
from bot.engine.machine import Finished
from bot.engine.values import Args, Const, Instance, Keywords, Native, PyModule, Seq, Unknown, Value
from bot.model.report import PASTED

# Importing these fills the table of natives.
_PROVIDERS: Final = (
    backward,
    configs,
    custom,
    functional,
    modes,
    modules,
    optimizers,
    options,
    patterns,
    reflection,
    tensors,
)
LIBRARIES: Final = frozenset({"torch", "numpy", "torchvision", "yaml"})
NATIVES["intrinsic.store"] = objects.STORE


class Simulator(Recorder):
    copied_class = summaries.vendored
    some_member = unseen.some_activation
    is_same_object = writes.is_result_of_write
    observe = graph.observe_all
    recording_in = modes.mode_of
    region_in = modes.region_of
    is_at_stake = skipping.is_at_stake
    can_skip = skipping.can_skip
    wants_iteration = skipping.wants_iteration

    is_settled: Callable[[Trace], bool] | None = None  # asked after each training loop; true ends the run

    def milestones(self) -> int:
        return len(self.trace.backwards)

    def after_loop(self, milestone: int) -> None:
        if len(self.trace.backwards) > milestone and self.is_settled and self.is_settled(self.trace):
            raise Finished

    def library_member(self, dotted: str) -> Value | None:
        package, _, rest = dotted.partition(".")
        found = NATIVES.get(dotted) or (tensors.torch_function(self, rest) if package == "torch" else None)
        return found or (summaries.summarised(self, package, rest.rpartition(".")[2]) if rest else None)

    def undefined_name(self, module: PyModule, name: str) -> Value | None:
        """Pasted code in particular leaves its imports out."""
        if name in summaries.CONVENTIONAL:
            return imports.external(self, summaries.CONVENTIONAL[name])
        return imports.defined_as(self, name) if module.path == PASTED else None

    def missing_attribute(self, holder: Instance, name: str) -> Value | None:
        if name == "module" and "Module" in holder.cls.lineage:
            return holder  # a parallel wrapper that changes nothing is left out
        is_chained = holder.cls.has_unseen_base and name in unseen.RETURNS_SELF
        return Native(lambda vm, args, keywords: holder) if is_chained else None

    def call_unseen(self, callee: Value, args: Args, keywords: Keywords) -> Value:
        if type(callee) is Instance:
            return modules.call_module(self, [callee, *args], keywords)
        if type(callee) is Seq and args:  # a slice of a Sequential
            return modules.run_layers(self, callee, args[0])
        return unseen.call_unseen(self, callee, args, keywords)

    def opaque_attribute(self, holder: Tensor | Unknown, name: str) -> Value | None:
        return (
            tensors.attribute(self, holder, name)
            if isinstance(holder, Tensor)
            else unseen.attribute(self, holder, name)
        )

    def set_opaque_attribute(self, holder: Tensor | Unknown, name: Hashable, value: Value) -> None:
        if isinstance(holder, Tensor):
            tensors.set_attribute(self, holder, name, value)
        else:
            unseen.set_member(self, holder, name, value)

    def opaque_item(self, holder: Tensor | Unknown, key: Value) -> Value:
        return (
            indexing.get_item(self, holder, key) if isinstance(holder, Tensor) else unseen.get_item(self, holder, key)
        )

    def set_opaque_item(self, holder: Tensor | Unknown, key: Value, value: Value) -> Value:
        if isinstance(holder, Tensor):
            return indexing.set_item(self, holder, key, value)
        return unseen.set_item(self, holder, key, value)

    def opaque_items(self, holder: Tensor | Unknown, count: int | None) -> Seq:
        if isinstance(holder, Tensor):
            return indexing.rows(self, holder)
        return unseen.elements(self, holder) if count is None else Seq(unseen.unpack(self, holder, count))

    def foreign_length(self, holder: Tensor) -> Value:
        return tensors.size(self, holder, Const(0))

    def is_foreign_instance(self, value: Tensor, class_name: str) -> bool:
        return class_name.endswith(("Tensor", "Variable")) or (
            class_name == "Parameter" and value.storage.role == "parameter"
        )

    def operate(self, name: str, operands: Args) -> Value:
        """An unknown beside an operator may as well be a number."""
        known = len(self.trace.writes)
        result = functions.call_op(self, name, operands, {}, form="augmented", is_operator=True)
        for write in self.trace.writes[known:]:
            write.is_sure = any(isinstance(one, Tensor) or getattr(one, "is_foreign", False) for one in operands)
        return result

    def note_target(self, target: Value) -> None:
        for _, option in self.options(target):
            writes.note_target(self, option)

    def note_load(self, node: ast.expr, value: Value) -> None:
        frame = self.frame
        self.trace.loads.append(Load(self.order, frame.call, node, frame.statement, self.loops, value))
