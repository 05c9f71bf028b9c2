"""Optimizers: which parameters they hold, and the write that `step()` makes to each."""

from __future__ import annotations

import ast
from itertools import takewhile
from typing import Final, Literal

from bot.autograd import graph, guesses, writes
from bot.autograd.events import Storage, Update
from bot.autograd.recorder import Recorder, native
from bot.engine import containers, costs
from bot.engine.guards import ALWAYS
from bot.engine.values import (
    NONE,
    Args,
    Choice,
    Dict,
    Function,
    Instance,
    Keywords,
    Maybe,
    Seq,
    Stream,
    Unknown,
    Value,
    constant,
)

_STEP_BUMPS_SINCE: Final = (1, 5)
_GRADS_SET_TO_NONE_SINCE: Final = (2, 0)


def parameters_in(vm: Recorder, value: Value | None) -> graph.Operand:
    if isinstance(value, Dict):
        return parameters_in(vm, value.items.get("params"))
    if isinstance(value, Unknown):
        return [] if value.plain else [(ALWAYS, graph.weight_of(vm, value))]
    if isinstance(value, Stream):
        value = containers.as_sequence(vm, value)
    if isinstance(value, Seq):
        parts = [(item.guard, item.value) if isinstance(item, Maybe) else (ALWAYS, item) for item in value.items]
    elif isinstance(value, Choice):
        parts = vm.options(value)
    else:
        return graph.tensors_in(vm, value)
    return [(vm.guards.both(outer, inner), one) for outer, part in parts for inner, one in parameters_in(vm, part)]


@native("intrinsic.parameter_groups")
def _groups(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    given = containers.as_sequence(vm, args[0])
    if not any(isinstance(vm.likeliest(item), Dict) for item in containers.present(vm, given)):
        given = Seq([Dict({"params": args[0]}, False, vm.path)])
    return Seq(list(given.items), birth=vm.path)


def _note(vm: Recorder, action: Literal["step", "zero_grad"], owner: Value, parameters: set[Storage]) -> None:
    vm.trace.updates.append(Update(action, owner, parameters, vm.site(), vm.path, vm.tick()))


def _step(vm: Recorder, owner: Value, parameters: graph.Operand, bumps: tuple[int, int]) -> None:
    _note(vm, "step", owner, {tensor.storage for _, tensor in parameters})
    site = vm.trace.updates[-1].site = (writes.stepping(vm) or (owner, vm.site()))[1]
    versions = frozenset(version for version in vm.trace.versions if version >= _STEP_BUMPS_SINCE)
    vm.spend(len(parameters) >> 2)
    is_known = bool(parameters) and isinstance(owner, Instance)
    is_whole = bool(vm.trace.backwards) and any(isinstance(one.loop.node, ast.For | ast.While) for one in vm.loops)
    vm.trace.targets.setdefault(site.node, set()).add("unseen" if not is_known else "own" if is_whole else "state")
    for guard, tensor in parameters:
        if not tensor.storage.saves:
            continue
        if not tensor.storage.has_grad:
            if not tensor.requires_grad:
                continue
            # torch skips it, unless a backward that we could not follow reached it.
            doubt = vm.conditions.setdefault("gradient", vm.assume(costs.OPAQUE, guesses.UNSEEN_GRADIENT))
            guard = vm.guards.both(guard, doubt)
        write = writes.bump(vm, tensor, "step", "step", guard)
        write.module, write.site, write.bumps, write.versions = owner, site, bumps, versions


@native("intrinsic.step")
def _summarised_step(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    parameters = parameters_in(vm, vm.get_attribute(args[0], "param_groups"))
    _step(vm, args[0], parameters, (constant(args[1], 1), constant(args[2], 1)))
    return NONE


@native("intrinsic.zero_grad")
def _zero_grad(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    storages = {tensor.storage for _, tensor in parameters_in(vm, args[1])}
    _note(vm, "zero_grad", args[0], storages)
    if min(vm.context.versions) >= _GRADS_SET_TO_NONE_SINCE and not vm.guards.cost(vm.path):
        for storage in storages:
            storage.has_grad = False
    return NONE


def _is_optimizer(vm: Recorder, value: Value) -> bool:
    """An unknown is one if it has cleared gradients or stepped before, or takes the first step after a backward."""
    if not isinstance(value, Unknown):
        return isinstance(value, Instance) and "Optimizer" in value.cls.lineage
    backwards = vm.trace.backwards
    return (value, "parameters") in vm.stand_ins or (bool(backwards) and not vm.trace.steps_after(backwards[-1]))


def _presumed_parameters(vm: Recorder) -> list[Value]:
    """What the last loss reached: for sure if that is one model, or the model whose gradients were cleared for it."""
    reached = vm.trace.backwards[-1].parameters
    since = takewhile(lambda update: update.action == "zero_grad", reversed(vm.trace.updates))
    cleared = reached & {storage for update in since for storage in update.parameters}
    is_clear = bool(cleared) or len(reached) == 1
    guess = vm.assume(costs.SHIPPED if is_clear else costs.GUESS * 2, guesses.UNSEEN_OPTIMIZER)
    roots = (storage.root for storage in cleared or reached if storage.root)
    return [Maybe(guess, root) for root in sorted(roots, key=lambda root: root.order)]


def act_unseen(vm: Recorder, receiver: Unknown, action: str, args: Args) -> bool:
    """`step()` or `zero_grad()` on an object that we did not see being made. False if it is no optimizer."""
    if action == "step" and args and not isinstance(args[0], Function):
        if is_scaler := len(args) == 1 and _is_optimizer(vm, args[0]) and (receiver, "scales") in vm.stand_ins:
            vm.call_method(args[0], "step", [])
        return is_scaler
    if action == "zero_grad" and receiver in vm.weights:
        _note(vm, "zero_grad", receiver, {vm.weights[receiver].storage})
        return True
    if action == "step" and not _is_optimizer(vm, receiver):
        return False
    owned = vm.stand_ins.setdefault((receiver, "parameters"), Seq([]))
    assert isinstance(owned, Seq)
    if action == "step" and not owned.items and vm.trace.backwards:
        owned.items += _presumed_parameters(vm)
    parameters = parameters_in(vm, owned)
    if action == "step":
        _step(vm, receiver, parameters, (1, 2))
    else:
        _note(vm, "zero_grad", receiver, {tensor.storage for _, tensor in parameters})
    return True
