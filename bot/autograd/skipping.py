"""What is slow to follow and can neither make a save nor spoil one. It is known by its effects, never by its name."""

from __future__ import annotations

from typing import Final

from bot import limits
from bot.autograd import graph
from bot.autograd.recorder import Recorder
from bot.engine.sites import Loop
from bot.engine.values import Args, Class, Function

_SUPPLY_DATA: Final = frozenset({"Dataset", "IterableDataset", "Sampler", "BatchSampler", "VisionDataset", "Env"})


def is_at_stake(vm: Recorder, values: Args) -> bool:
    """Whether the values hold a tensor that a backward pass may yet need."""
    saves = (
        save for value in values for _, tensor in graph.carried_by(vm, value) for save in tensor.storage.saves[-4:]
    )
    return any(save.op != "unseen" and not save.node.freed for save in saves)


def can_skip(vm: Recorder, callee: Function | Class, args: Args) -> bool:
    if vm.is_watched(callee.module.path, callee.node):
        return False
    if isinstance(callee, Class):  # by the library's contract, these only hand out batches
        is_data = "Module" not in callee.lineage and not callee.lineage.isdisjoint(_SUPPLY_DATA)
        return is_data and not vm.is_goal(callee.module.path, callee.node)
    if vm.has_live_graph or not vm.trace.backwards or vm.is_goal(callee.module.path, callee.node):
        return False
    # A pass over a data set in eval mode, between two training steps.
    source = vm.source_of(callee)
    return ".eval()" in source and "for " in source and not is_at_stake(vm, args)


def wants_iteration(vm: Recorder, loop: Loop, milestone: int, done: int, steps: int) -> bool | None:
    """For a training loop; `milestone` counts the backward passes before it."""
    recent = vm.trace.backwards[milestone:]
    if not recent:
        return None
    if done == 1:
        # Once is enough if an inner loop has repeated the training step already, or no state is in question.
        last = recent[-1].site
        is_repeated = any(one.site.node is last.node and last.iterates_after(one.site) for one in recent)
        return steps <= limits.DEAR_RUN_STEPS or (vm.context.blames_state and not is_repeated)
    if steps > limits.DEAR_LOOP_STEPS:
        return False
    if done == 2 and any(one.retains and one.parameters for one in recent) and not any(one.spoiled for one in recent):
        return True  # a carried state that starts without a gradient fails only in the third iteration
    return len(recent) <= 2 and not loop.approximate
