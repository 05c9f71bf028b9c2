"""Optimizers: which parameters they hold, and the write that `step()` makes to each."""

from __future__ import annotations

import re
from typing import Final, Literal

from bot.analysis import costs
from bot.analysis.autograd import graph, unseen, writes
from bot.analysis.events import Storage, Update
from bot.analysis.guards import ALWAYS
from bot.analysis.machine import Machine
from bot.analysis.natives import native
from bot.analysis.python import calls, containers, objects
from bot.analysis.values import NONE, Args, Choice, Dict, Instance, Keywords, Maybe, Seq, Unknown, Value, constant

_STEP_BUMPS_SINCE: Final = (1, 5)
_GRADS_SET_TO_NONE_SINCE: Final = (2, 0)
_OPTIMIZER_WORDS: Final = frozenset({"opt", "optim", "optimizer", "optimiser", "optimizers", "solver"})
_FILLER_WORDS: Final = _OPTIMIZER_WORDS | {"net", "model", "self"}


def parameters_in(vm: Machine, value: Value | None) -> graph.Operand:
    if isinstance(value, Dict):
        return parameters_in(vm, value.items.get("params"))
    if isinstance(value, Unknown):
        return [] if value.plain else [(ALWAYS, unseen.weight_of(vm, value))]
    if isinstance(value, Seq):
        parts = [(item.guard, item.value) if isinstance(item, Maybe) else (ALWAYS, item) for item in value.items]
    elif isinstance(value, Choice):
        parts = vm.options(value)
    else:
        return graph.tensors_in(vm, value)
    return [(vm.guards.both(outer, inner), one) for outer, part in parts for inner, one in parameters_in(vm, part)]


@native("intrinsic.parameter_groups")
def _groups(vm: Machine, args: Args, keywords: Keywords) -> Value:
    given = containers.as_sequence(vm, args[0])
    if not any(isinstance(vm.likeliest(item), Dict) for item in containers.present(vm, given)):
        given = Seq([Dict({"params": args[0]}, False, vm.path)])
    return Seq(list(given.items), birth=vm.path)


def _note(vm: Machine, action: Literal["step", "zero_grad"], owner: Value, parameters: set[Storage]) -> None:
    vm.trace.updates.append(Update(action, owner, parameters, vm.site(), vm.path, vm.tick()))


def _step(vm: Machine, owner: Value, parameters: graph.Operand, bumps: tuple[int, int]) -> None:
    _note(vm, "step", owner, {tensor.storage for _, tensor in parameters})
    site = vm.trace.updates[-1].site = (writes.stepping(vm) or (owner, vm.site()))[1]
    versions = frozenset(version for version in vm.trace.versions if version >= _STEP_BUMPS_SINCE)
    vm.spend(len(parameters) >> 2)
    for guard, tensor in parameters:
        if not tensor.storage.saves:
            continue
        if not tensor.storage.has_grad:
            if not tensor.requires_grad:
                continue
            # torch skips it, unless a backward that we could not follow reached it.
            doubt = vm.conditions.setdefault("gradient", vm.assume(costs.OPAQUE, costs.UNSEEN_GRADIENT))
            guard = vm.guards.both(guard, doubt)
        write = writes.bump(vm, tensor, "step", "step", guard)
        write.module, write.site, write.bumps, write.versions = owner, site, bumps, versions


@native("intrinsic.step")
def _summarised_step(vm: Machine, args: Args, keywords: Keywords) -> Value:
    parameters = parameters_in(vm, objects.get_attribute(vm, args[0], "param_groups"))
    _step(vm, args[0], parameters, (constant(args[1], 1), constant(args[2], 1)))
    return NONE


@native("intrinsic.zero_grad")
def _zero_grad(vm: Machine, args: Args, keywords: Keywords) -> Value:
    storages = {tensor.storage for _, tensor in parameters_in(vm, args[1])}
    _note(vm, "zero_grad", args[0], storages)
    if min(vm.context.versions) >= _GRADS_SET_TO_NONE_SINCE and not vm.guards.cost(vm.path):
        for storage in storages:
            storage.has_grad = False
    return NONE


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]\d*", name)}


def _belongs_to(optimizer: set[str], owner: str) -> bool:
    """`optimizer_D` goes with `netD` and `discriminator`."""
    return any(theirs.startswith(ours) for ours in optimizer for theirs in _words(owner) - _FILLER_WORDS)


def act_unseen(vm: Machine, receiver: Unknown, action: str, args: Args) -> bool:
    """`step()` or `zero_grad()` on an object that we did not see being made. False if it is no optimizer."""
    if action == "step" and args and "scaler" in receiver.name.lower():
        calls.call_method(vm, args[0], "step", [])
        return True
    if action == "step" and args and isinstance(args[0], Instance):
        return False
    words = _words(receiver.name)
    if words.isdisjoint(_OPTIMIZER_WORDS) or "scheduler" in words:
        return False
    owned = vm.stand_ins.setdefault((receiver, "parameters"), Seq([]))
    assert isinstance(owned, Seq)
    if action == "step" and not owned.items and vm.trace.backwards:
        # It presumably holds what the loss just before it reached, narrowed by name where names agree.
        reached = sorted(
            vm.trace.backwards[-1].parameters, key=lambda storage: storage.root.order if storage.root else 0
        )
        named = [storage for storage in reached if _belongs_to(words - _FILLER_WORDS, storage.owner)]
        guess = vm.assume(costs.SHIPPED if named else costs.GUESS * 2, costs.UNSEEN_OPTIMIZER)
        owned.items += [Maybe(guess, storage.root) for storage in named or reached if storage.root]
    parameters = parameters_in(vm, owned)
    if action == "step":
        _step(vm, receiver, parameters, (1, 2))
    else:
        _note(vm, "zero_grad", receiver, {tensor.storage for _, tensor in parameters})
    return True
