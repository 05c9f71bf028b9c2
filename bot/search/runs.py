"""Runs one entry point on a machine of its own, standing in for its caller."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from bot import limits
from bot.autograd import backward, modules
from bot.autograd.context import AS_REPORTED, Context, Variant
from bot.autograd.events import Node, Trace
from bot.autograd.guesses import CALLED_TWICE, CALLER_SAVES
from bot.autograd.simulator import LIBRARIES, Simulator
from bot.engine import costs, imports, loops
from bot.engine.classes import class_member, linearise
from bot.engine.codebase import Codebase
from bot.engine.guards import ALWAYS
from bot.engine.sites import Call, covers
from bot.engine.values import (
    MORE_KEYWORDS,
    NONE,
    Args,
    Bound,
    Class,
    Const,
    Function,
    Instance,
    PyModule,
    Scope,
    Seq,
    Unknown,
    Value,
)
from bot.model.report import PASTED
from bot.search.entries import Entry, definitions_in, entries_at
from bot.search.outline import Outline
from bot.source import SourceTree

_PLAIN_TYPES: Final = frozenset({"int", "float", "str", "bool"})


class Runner:
    def __init__(self, tree: SourceTree, context: Context) -> None:
        self.codebase, self.context = Codebase(tree, LIBRARIES), context
        self.outline = Outline(self.codebase)

    def run(self, entry: Entry, is_settled: Callable[[Trace], bool] | None = None) -> Trace:
        """`is_settled` is asked after each training loop, and may end the run there."""
        return self._run(self.outline, entry, is_settled or partial(has_gone_far_enough, entry))

    def rerun(self, entry: Entry, before: Trace, patched: SourceTree, variant: Variant = AS_REPORTED) -> Trace:
        """The same run on a patched tree, as far as it went before."""
        is_applied = bool(before.backwards) and before.steps_after(before.backwards[-1])
        budget = entry.budget + limits.RERUN_EXTRA_STEPS * (not before.exhausted)
        again = replace(entry, backwards=len(before.backwards), until_step=is_applied, budget=budget)
        if variant.start and (own := entries_at(patched, *variant.start)[0]).kind != "script":
            again = replace(own, budget=limits.CALLER_STEPS)
        elif variant.start:
            again = replace(again, tolerance=costs.OVERRIDE)
        return self._run(Outline(Codebase(patched, LIBRARIES)), again, partial(has_gone_far_enough, again), variant)

    def _run(
        self, outline: Outline, entry: Entry, is_settled: Callable[[Trace], bool], variant: Variant = AS_REPORTED
    ) -> Trace:
        trainers = self.outline.trainers(entry.path if entry.kind == "script" else "")
        hints = replace(
            self.context.hints,
            words=self.context.hints.words | {entry.wanted.lower()},
            goal_lines=partial(outline.goal_lines, trainers),
            insisted=(entry.path, entry.through),
            also_run=variant.through,
            watched=(entry.path, *entry.span),
        )
        context = replace(self.context, hints=hints, suspects=(entry.wanted,) if entry.wanted else ())
        if variant.torch:
            context = replace(context, versions=(variant.torch,))
        vm = Simulator(outline.codebase, context, entry.path, entry.budget, entry.tolerance)
        vm.is_settled, vm.config_rank, vm.command = is_settled, entry.config_rank, entry.command or vm.command
        trace = vm.trace
        trace.exhausted = not vm.run(partial(_start, vm, entry))
        trace.steps, trace.pruned, trace.files = vm.effort, vm.pruned, frozenset(vm.imported.modules)
        return trace


def has_gone_far_enough(entry: Entry, trace: Trace) -> bool:
    if not entry.backwards or len(trace.backwards) < entry.backwards:
        return False
    return not entry.until_step or trace.steps_after(trace.backwards[entry.backwards - 1])


def _start(vm: Simulator, entry: Entry) -> None:
    if entry.kind == "script":
        module = imports.run_module(vm, entry.path, "__main__")
        if entry.path == PASTED and not vm.trace.backwards:
            _finish_fragment(vm, module)
        return
    if entry.kind == "bare":
        _use(vm, _bare_function(vm, entry), entry)
        return
    name, _, method = entry.name.partition(".")
    target = vm.likeliest(imports.module_member(vm, imports.load(vm, entry.path), name) or NONE)
    if isinstance(target, Class):
        linearise(target)
        if "Function" in target.lineage and getattr(class_member(target, "forward"), "binding", "") == "static":
            _use(vm, vm.get_attribute(target, "apply"), entry, like=class_member(target, "forward"))
            return
        _stand_at(vm, entry.path, target.node)
        target = vm.call(target, [], {MORE_KEYWORDS: NONE})
    _use(vm, vm.get_attribute(target, method) if method else target, entry)


def _finish_fragment(vm: Simulator, module: PyModule) -> None:
    """People paste how they build a model, or a few lines of a step, and leave out the rest."""
    vm.path = ALWAYS
    values = [vm.likeliest(value) for value in module.scope.names.values()]
    for model in () if vm.trace.forwards else filter(vm.is_own_model, values):
        _use(vm, model, Entry("class", PASTED))
    if not vm.trace.backwards:
        backward.run(vm, Seq(values), retains=True).assumed = True


def _bare_function(vm: Simulator, entry: Entry) -> Value:
    """Of its module, only the imports and definitions are run."""
    tree = vm.codebase.tree.parse(entry.path)
    found: list[ast.AST] = [tree] if tree else []
    for name in entry.name.split("."):
        found = [one for scope in found for one in definitions_in(scope) if one.name == name]
    functions = [one for one in found if isinstance(one, ast.FunctionDef | ast.AsyncFunctionDef)]
    if tree is None or not functions:
        return NONE
    module = vm.imported.modules[entry.path] = PyModule(entry.path, Scope({}, None, ALWAYS))
    body = [one for one in tree.body if isinstance(one, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)]
    imports.run_top_level(vm, module, tree, list(body))
    node = min(functions, key=lambda one: abs(one.lineno - entry.span[0]))
    return Function(node, ".".join(entry.name.split(".")[-2:]), module.scope, module)


def _stand_at(vm: Simulator, path: str, definition: ast.stmt | ast.expr) -> None:
    """What the unseen caller does is attributed to the definition's first line."""
    vm.frame.call, vm.frame.node = Call(path, "", definition, None), definition


def _given(vm: Simulator, name: str, needs_grad: bool) -> Unknown:
    value = Unknown(name, is_named=True, is_given=True)
    if needs_grad:
        value.source = Node("?", [], vm.site(), vm.tick(), maybe_saved=vm.assume(costs.OPAQUE, CALLER_SAVES))
    return value


def _arguments(vm: Simulator, function: Function, taken: int, needs_grad: bool) -> Args:
    signature = function.node.args
    parameters = [*signature.posonlyargs, *signature.args]
    required = parameters[taken : len(parameters) - len(signature.defaults)]
    return [
        Unknown(one.arg, plain=True, is_named=True)
        if getattr(one.annotation, "id", "") in _PLAIN_TYPES
        else _given(vm, one.arg, needs_grad and one.arg != "self")
        for one in required or parameters[taken:][:needs_grad]  # `forward(self, ids=None)` still gets its input
    ] or [_given(vm, "", needs_grad) for _ in range(signature.vararg is not None)]


def _use(vm: Simulator, callee: Value, entry: Entry, like: Value | None = None, depth: int = 0) -> None:
    """Calls a function or a model as a caller might, and backpropagates what it gives. `like` has the signature."""
    callee, taken = vm.likeliest(callee), int(like is not None)
    if isinstance(callee, Instance):
        if "LightningModule" in callee.cls.lineage and class_member(callee.cls, "training_step"):
            vm.call_method(callee, "_fit", [])
        like, taken = class_member(callee.cls, "__call__") or class_member(callee.cls, "forward"), 1
    elif like is None:
        like, taken = (callee.function, len(callee.args)) if isinstance(callee, Bound) else (callee, 0)
    is_ours = isinstance(like, Function) and not like.module.is_summary
    if not is_ours and not modules.is_module(callee):
        return
    trains = isinstance(like, Function) and is_ours and vm.is_goal(like.module.path, like.node)
    if isinstance(like, Function) and is_ours:
        _stand_at(vm, like.module.path, like.node)
    # Anomaly mode's frames also lead through functions that only compute, and those are given tracked tensors.
    own_lines = vm.hints.goal_lines(like.module.path) if isinstance(like, Function) and trains else ()
    needs_grad = not any(isinstance(like, Function) and covers(like.node, line) for line in own_lines)
    args = _arguments(vm, like, taken, needs_grad) if isinstance(like, Function) else [_given(vm, "input", True)]
    results: list[Value] = []

    def call() -> Value:
        results.append(vm.call(callee, list(args), {MORE_KEYWORDS: NONE}))
        return NONE

    if trains:  # twice, as its caller's loop would
        batches = Seq([Const(0), Const(1)], exact=False)
        loops.each(vm, vm.frame.node, batches, lambda _: (not results or vm.trace.backwards) and call())
        if vm.trace.backwards:
            return
    else:
        call()
    vm.path = ALWAYS
    if entry.twice:
        vm.under(vm.assume(costs.OPAQUE, CALLED_TWICE), call)
    made = [
        one
        for result in results[:1]
        for _, one in vm.options(result)
        if modules.is_module(one) or isinstance(one, Function)
    ]
    for product in made[: limits.PRODUCTS] if not depth else ():  # of a factory
        _use(vm, product, entry, depth=1)
    kept = [member for result in results if isinstance(result, Instance) for member in result.members.values()]
    if not made:
        theirs = [Unknown(source=one.source) for one in args if isinstance(one, Unknown)]  # the caller's own graph
        backward.run(vm, Seq([*results, *kept, *theirs]), retains=True).assumed = True
