"""Functions that the repository hands to other code: a process's target, an engine's step, a module's hook."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace
from typing import Final

from bot.autograd import graph
from bot.autograd.events import Restriction, Tensor
from bot.autograd.recorder import Recorder, native
from bot.engine import containers, loops
from bot.engine.natives import argument
from bot.engine.sites import Site
from bot.engine.values import (
    NONE,
    Args,
    Bound,
    Choice,
    Const,
    Function,
    Instance,
    Keywords,
    Seq,
    Unknown,
    Value,
    constant,
)

_LAUNCHER: Final = re.compile(r"(?i)process|thread|engine|launch|spawn|run|map|submit|apply|optimize|agent")
_HOOKS: Final = {"before": "<forward pre-hooks>", "after": "<forward hooks>", "backward": "<full backward hooks>"}


@dataclass(slots=True, eq=False, repr=False)
class _Registered(Value):
    """A full backward hook. It is never run: what matters is that torch wraps the module's tensors for it."""

    site: Site


def _trains(vm: Recorder, value: Value) -> bool:
    function = value.function if isinstance(value, Bound) else value
    if not isinstance(function, Function) or function.module.is_summary:
        return False
    return vm.is_goal(function.module.path, function.node)


def launch(vm: Recorder, launcher: str, args: Args, keywords: Keywords) -> None:
    """Unseen code that is given the training function is taken to call it."""
    if vm.imported.in_progress or isinstance(vm.frame.statement, ast.FunctionDef) or not _LAUNCHER.search(launcher):
        return
    target = next((value for value in (*args, *keywords.values()) if _trains(vm, value)), None)
    if target is None:
        return
    given = keywords.get("args") or next((value for value in args if isinstance(value, Seq)), None)
    arguments = list(containers.present(vm, given)) if isinstance(given, Seq) and given.kind == "tuple" else []
    named = containers.as_mapping(keywords.get("kwargs", NONE))
    options = {str(key): value for key, value in containers.entries(vm, named)} if named else {}
    if "engine" in launcher.lower():  # it takes one step for each batch
        batches = Seq([Const(0), Const(1)], exact=False)
        loops.each(vm, vm.frame.node, batches, lambda _: vm.call(target, [Unknown(), Unknown()], {}))
    else:
        vm.call(target, arguments, options)


@native("intrinsic.add_hook")
def _add_hook(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Gives the module's list of such hooks, which the handle empties."""
    members = args[0].members if isinstance(args[0], Instance) else {}
    hooks = members.setdefault(_HOOKS[constant(args[1])], Seq([], birth=vm.path))
    if isinstance(hooks, Seq):
        vm.record.changes += 1
        hooks.items.append(_Registered(vm.site()) if constant(args[1]) == "backward" else argument(args, keywords, 2))
    return hooks


def hooks_of(module: Instance) -> list[Value]:
    """Those that are given its inputs or outputs. A backward hook only sees gradients."""
    lists = (module.members.get(_HOOKS[kind]) for kind in ("before", "after"))
    return [hook for hooks in lists if isinstance(hooks, Seq) for hook in hooks.items]


def _is_replacement(value: Value) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, Seq) and value.kind == "tuple")


def _wrapped(vm: Recorder, value: Value, hooks: Value | None) -> Value:
    hook = hooks.items[0] if isinstance(hooks, Seq) and hooks.items else None
    if not isinstance(hook, _Registered) or not vm.recording:
        return value
    if isinstance(value, Seq) and value.kind == "tuple":
        return replace(value, items=[_wrapped(vm, item, hooks) for item in value.items])
    if isinstance(value, Choice):
        return vm.spread(value, lambda option: _wrapped(vm, option, hooks))
    if not isinstance(value, Tensor) or graph.node_of(vm, value) is None:
        return value
    view = graph.view(vm, value, "view_as", "BackwardHookFunctionBackward", value.shape, True)
    view.restriction = Restriction("hook", hook.site, view.order)
    return view


def call_with_hooks(vm: Recorder, module: Value, forward: Value, args: Args, keywords: Keywords) -> Value:
    """A hook that returns something replaces the module's input or output."""
    members = module.members if isinstance(module, Instance) else {}
    before, after = members.get(_HOOKS["before"]), members.get(_HOOKS["after"])
    for hook in list(before.items) if isinstance(before, Seq) else ():
        given = vm.likeliest(vm.call(hook, [module, Seq(args, "tuple")], {}))
        if _is_replacement(given):
            args = containers.present(vm, given) if isinstance(given, Seq) else [given]
    backward = members.get(_HOOKS["backward"])
    result = vm.call(forward, [_wrapped(vm, one, backward) for one in args] if backward else args, keywords)
    for hook in list(after.items) if isinstance(after, Seq) else ():
        replacement = vm.call(hook, [module, Seq(args, "tuple"), result], {})
        result = replacement if _is_replacement(vm.likeliest(replacement)) else result
    return _wrapped(vm, result, backward) if backward else result
