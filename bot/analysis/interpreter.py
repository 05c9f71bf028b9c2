"""Runs one entry point, and returns its trace."""

from __future__ import annotations

import ast
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Final, Literal

from bot.analysis import costs
from bot.analysis.autograd import backward, graph, modes, modules, optimizers, tensors
from bot.analysis.context import Context
from bot.analysis.events import Node, Trace
from bot.analysis.guards import ALWAYS, OutOfBudget
from bot.analysis.libraries import configs, options, patterns, reflection, registries
from bot.analysis.machine import Finished, Machine
from bot.analysis.python import builtins, calls, imports, loops, objects
from bot.analysis.repository import Codebase
from bot.analysis.values import NONE, Args, Bound, Class, Const, Function, Instance, PyModule, Seq, Unknown, Value
from bot.analysis.writers import may_write
from bot.model.report import PASTED

# Importing these fills the table of natives.
_PROVIDERS: Final = (
    backward,
    builtins,
    configs,
    modes,
    modules,
    optimizers,
    options,
    patterns,
    reflection,
    registries,
    tensors,
)
_RECURSION_LIMIT: Final = 6000
_NOT_TENSORS: Final = ("self", "cfg", "config", "args", "opt", "opts", "device", "epoch", "dim", "size", "shape")


@dataclass(frozen=True)
class Entry:
    kind: Literal["script", "function", "class"]
    path: str
    name: str = ""  # "train", "Trainer.step" or "Block"
    tolerance: float = costs.GUESS  # how dear an assumption may be for its branch to be run
    config_rank: int = 0
    command: tuple[str, ...] = ()  # in place of the reporter's
    budget: int = 120_000
    backwards: int | None = None  # stop at the end of the loop that makes this many backward calls
    until_step: bool = False  # and not before an optimizer has applied the last of them


class Interpreter:
    """Entries other than scripts share imported modules, so that each is run only once."""

    def __init__(self, codebase: Codebase, context: Context) -> None:
        self.codebase, self.context = codebase, context
        self._shared = Machine(codebase, context)
        self.entered: set[ast.AST] = set()  # the functions that some entry has run
        self.last_entered: set[ast.AST] = set()
        self.imported: set[str] = set()  # the files that the scripts needed
        self.config_count = 0

    def run(self, entry: Entry, is_settled: Callable[[Trace], bool] | None = None) -> Trace:
        """`is_settled` is asked after each training loop, and may end the run there."""
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        vm = Machine(self.codebase, self.context) if entry.kind == "script" else self._shared
        trace = vm.begin(entry.path, entry.budget, entry.tolerance)
        vm.is_settled = is_settled or partial(_has_gone_far_enough, entry)
        vm.config_rank, vm.command = entry.config_rank, entry.command or self.context.command_for(entry.path)
        try:
            if entry.kind == "script":
                module = imports.run_module(vm, entry.path, "__main__")
                if entry.path == PASTED and not trace.backwards:
                    _run_unused_models(vm, module)
            else:
                _run_definition(vm, entry)
        except (OutOfBudget, RecursionError):
            trace.exhausted = True
        except Finished:
            pass
        trace.steps, vm.guards.most_work = vm.effort, math.inf
        self.entered |= vm.entered
        self.last_entered, vm.entered = vm.entered, set()
        if entry.kind == "script":
            self.imported.update(vm.modules)
            self.config_count = vm.config_count
        return trace


def _has_gone_far_enough(entry: Entry, trace: Trace) -> bool:
    if not entry.backwards or len(trace.backwards) < entry.backwards:
        return False
    return not entry.until_step or trace.steps_after(trace.backwards[entry.backwards - 1])


def _run_unused_models(vm: Machine, module: PyModule) -> None:
    """People paste how they build a model, and leave out how they train it."""
    vm.path = ALWAYS
    for value in [vm.likeliest(value) for value in module.scope.names.values()]:
        if isinstance(value, Instance) and modules.is_module(value) and not value.cls.module.is_summary:
            _run_methods(vm, value)


def _run_definition(vm: Machine, entry: Entry) -> None:
    name, _, method = entry.name.partition(".")
    target = imports.module_member(vm, imports.load(vm, entry.path), name)
    target = vm.likeliest(target or NONE)
    if isinstance(target, Function):
        _run_function(vm, target)
    elif isinstance(target, Class):
        instance = calls.instantiate(vm, target, [], {calls.MORE_KEYWORDS: NONE})
        if method:
            _run_function(vm, objects.get_attribute(vm, instance, method))
        elif isinstance(instance, Instance):
            _run_methods(vm, instance)


def _run_methods(vm: Machine, instance: Instance) -> None:
    if "LightningModule" in instance.cls.lineage and objects.class_member(instance.cls, "training_step"):
        calls.call_method(vm, instance, "_fit", [])
    main = objects.class_member(instance.cls, "forward") or objects.class_member(instance.cls, "__call__")
    if isinstance(main, Function) and "Function" not in instance.cls.lineage:
        _run_function(vm, Bound(main, [instance]))
    members = sorted(instance.cls.members.items(), key=lambda item: not vm.is_mentioned(str(item[0]).strip("_")))
    for name, member in members:
        if not isinstance(member, Function) or member.node in vm.entered or str(name).startswith("__"):
            continue
        is_named = "_" in (word := str(name).strip("_")) and vm.is_mentioned(word)
        if is_named or (name != "backward" and may_write(member.node)):
            _run_function(vm, objects.get_attribute(vm, instance, str(name)))


def _arguments(vm: Machine, function: Function, taken: int, needs_grad: bool) -> Args:
    signature = function.node.args
    parameters = [*signature.posonlyargs, *signature.args]
    args: Args = []
    required = parameters[taken : len(parameters) - len(signature.defaults)]
    for parameter in required or parameters[taken:][:needs_grad]:  # `forward(self, ids=None)` still gets its input
        value = Unknown(parameter.arg, is_named=True)
        if needs_grad and parameter.arg not in _NOT_TENSORS:
            value.node = Node("?", [], vm.site(), vm.tick())
            guess = vm.assume(costs.OPAQUE, costs.UNSEEN_CODE)
            graph.save(vm, value.node, "unseen", "result", graph.as_tensor(vm, value), guess)
        args.append(value)
    return args


def _run_function(vm: Machine, callee: Value) -> None:
    function, taken = (callee.function, len(callee.args)) if isinstance(callee, Bound) else (callee, 0)
    if not isinstance(function, Function):
        return
    node, path = function.node, function.module.path
    lines = vm.codebase.tree.lines(path)[node.lineno - 1 : node.end_lineno]
    trains = any("backward(" in line or ".step(" in line for line in lines)
    vm.stand_at(function)
    args = _arguments(vm, function, taken, needs_grad=not trains)

    def run() -> Value:
        return calls.call(vm, callee, list(args), {calls.MORE_KEYWORDS: NONE})

    if trains:  # twice, as its caller's loop would
        batches = Seq([Const(0), Const(1)], exact=False)
        loops.each(vm, vm.frame.node, batches, lambda _: run())
        return
    result = run()
    kept = list(result.members.values()) if isinstance(result, Instance) else []
    vm.path = ALWAYS
    backward.run(vm, Seq([result, *kept]), retains=True).assumed = True
