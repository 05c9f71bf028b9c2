"""The checker for an overwritten save: a save, a later write to the same memory, and a backward that needs the save."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Final

from bot import limits
from bot.autograd.events import Backward, Save, Tensor, Trace, Write
from bot.autograd.guesses import UNSEEN_BACKWARD
from bot.engine import costs
from bot.engine.sites import Site
from bot.faults.fault import Fault
from bot.model.kinds import Chain, Error, Kind

_UNREACHED: Final = 0.7
_CUT_OFF: Final = 0.25  # the run ended before any backward could reach it
_PARTS: Final = frozenset({"getitem", "narrow", "select", "chunk", "split", "unbind", "diagonal"})


@dataclass(frozen=True, eq=False, repr=False)
class OverwrittenSave(Fault):
    error = Error.OVERWRITTEN_SAVE

    save: Save
    write: Write  # the first write after the save
    writes: tuple[Write, ...]  # every write between the save and the backward, that one included
    backward: Backward | None  # None: no backward that we followed reaches the save
    is_freed: bool  # an earlier backward freed the save, so without retain_graph torch raises another error

    @property
    def site(self) -> Site:
        return self.write.site

    @property
    def causes(self) -> tuple[Site, ...]:
        return tuple(site for site in (self.write.site, self.write.flag, self.write.constructed) if site)

    @property
    def origin(self) -> Site | None:
        """The one other place that makes the write happen."""
        write = self.write
        if write.form == "flag":
            made, flag = write.constructed, write.flag
            if made is None or (
                flag is not None and flag.call.function == made.call.function and flag.path == made.path
            ):
                return flag if flag is not None and flag.key != write.site.key else None
            return flag if flag is not None and _sets_attribute(flag) else made
        if write.form == "broadcast":
            return write.constructed
        is_update = self.kind in (Kind.EARLY_STEP, Kind.CARRIED_GRAPH, Kind.PARAMETER_WRITE, Kind.BUFFER_WRITE)
        other = self.backward.site if is_update and self.backward and not self.backward.assumed else self.save.site
        return _caller_apart(write.site, other) if is_update or _writes_for_its_caller(write, self.trace) else None

    @property
    def chain(self) -> Chain:
        save = self.save
        return Chain(
            self.kind,
            None if save.op in ("custom", "unseen") else save.op,
            save.operand,
            save.needs_grad,
            tuple(view.view_op or "" for view in views_to(save.tensor)),
            tuple(view.view_op or "" for view in views_to(self.write.tensor)),
            tuple(write.op for write in self.writes[:4]),
            self.write.node is not None and not self.write.tensor.detached,
        )


def _sets_attribute(flag: Site) -> bool:
    return any(getattr(target, "attr", "") == "inplace" for target in getattr(flag.statement, "targets", ()))


def _writes_for_its_caller(write: Write, trace: Trace) -> bool:
    """A helper function that writes its argument is called to do just that; a `forward` is not."""
    caller = write.site.call.caller
    is_hook = caller is not None and any(forward.site.node is caller.node for forward in trace.forwards)
    is_helper = "." not in write.site.call.function and not is_hook
    return is_helper and write.tensor.site.call is not write.site.call and write.tensor.order < write.order


def _caller_apart(site: Site, other: Site) -> Site | None:
    """The call that leads to `site`, at the level where it parts from `other`."""
    theirs = other.stack()
    for depth, caller in enumerate(site.stack()[:-1]):
        if depth >= len(theirs) or caller.node is not theirs[depth].node:
            return caller
    return site.call.caller if site.call is not other.call else None


def views_to(tensor: Tensor) -> list[Tensor]:
    """The views between the storage's first tensor and this one, in the order they were taken."""
    views = []
    while tensor.base is not None:
        views.append(tensor)
        tensor = tensor.base
    return views[::-1]


def _is_reused(save: Save, step: Write, backward: Backward) -> bool:
    """A graph that was built before a loop, and that each iteration runs through again."""
    earlier = save.node.first_backward
    if earlier is None or earlier is backward or earlier.site.node is not backward.site.node:
        return False
    # Inside a training loop, an inner loop is more likely one over several optimizers.
    return not save.site.loops and backward.site.iterates_after(step.site) is not None


def _kind(save: Save, write: Write, backward: Backward | None) -> Kind:
    role = write.tensor.storage.role
    if write.form == "broadcast":
        return Kind.DDP_BROADCAST
    is_carried = backward is not None and backward.site.iterates_after(save.site) is not None
    if is_carried and (write.form == "step" or save.node.first_backward is not backward):
        return Kind.CARRIED_GRAPH
    if write.form == "step":
        return Kind.CARRIED_GRAPH if backward and _is_reused(save, write, backward) else Kind.EARLY_STEP
    if role in ("parameter", "buffer"):
        return Kind.PARAMETER_WRITE if role == "parameter" else Kind.BUFFER_WRITE
    if write.form == "flag":
        return Kind.INPLACE_FLAG
    if write.op[:-1] in ("unsqueeze", "squeeze", "t", "transpose", "resize", "resize_as"):
        return Kind.SHAPE_WRITE
    if _is_loop_carried(save, write):
        return Kind.LOOP_WRITE
    if write.form == "item" or any(view.view_op in _PARTS for view in views_to(write.tensor)):
        return Kind.VIEW_WRITE
    return Kind.OUTPUT_WRITE if save.operand == "result" else Kind.INPUT_WRITE


def _is_loop_carried(save: Save, write: Write) -> bool:
    """The tensor is older than a loop that both saves and writes it."""
    root = write.tensor.storage.root
    if root is None or save.operand == "result":
        return False
    shared = {mine.loop for mine in write.site.loops} & {theirs.loop for theirs in save.site.loops}
    return bool(shared - {iteration.loop for iteration in root.site.loops})


def _faults_of(
    trace: Trace, save: Save, backward: Backward | None, cost: float, is_freed: bool, diverted: Collection[Write]
) -> Iterator[OverwrittenSave]:
    guards = trace.guards
    base = guards.both(save.guard, backward.guard) if backward else save.guard
    end = backward.unpacked_at.get(save.node, backward.order) if backward else float("inf")
    later = [write for write in save.tensor.storage.writes if save.order < write.order < end][: limits.WRITES_PER_SAVE]
    unwritten = base
    for write in later:
        guard = guards.both(unwritten, write.guard)
        versions = save.versions & write.versions
        if not guard or not versions:
            continue
        unwritten = guards.without(unwritten, write.guard)
        if write in diverted:
            continue
        # What it takes to get to the training at all says little against a fault in it.
        needed = guards.cost(backward.reaching) * 0.8 if backward else 0.0
        total, guesses = max(guards.cost(guard) - needed, cost), guards.assumptions(guard)
        if write.form == "broadcast":  # it takes several options to turn DDP on, but only one decision
            total = min(total, costs.GUESS + total / 4)
        if backward is None:
            total, guesses = total + (_CUT_OFF if trace.exhausted else _UNREACHED), [*guesses, UNSEEN_BACKWARD]
        writes = tuple(other for other in later if other.order >= write.order and guards.both(other.guard, guard))
        kind = _kind(save, write, backward)
        yield OverwrittenSave(
            kind, guard, total, tuple(guesses), versions, trace, save, write, writes, backward, is_freed
        )
        if not unwritten or guards.is_intricate(unwritten):
            return


def _unpacking_order(save: Save) -> tuple[int, bool, str, int]:
    """A node unpacks its inputs by their names in torch's schema, where most call the first `self`, then results."""
    keeps_name = save.op.startswith("conv") or save.op.endswith("_norm") or "bias" in save.needs_grad
    name = "self" if save.operand == "input" and not keeps_name else save.operand
    name = "mat2" if save.inner_view == "transposed" and not keeps_name else name
    return -save.node.order, save.operand == "result", "" if save.op in ("custom", "unseen") else name, save.order


def find_faults(trace: Trace, diverted: Collection[Write] = ()) -> list[OverwrittenSave]:
    """In the order that torch would meet them: by backward, and within one the latest op first.

    A `diverted` write counts as made to new memory, and so do the writes that follow it.
    """
    reached: list[tuple[Save, Backward | None, float, bool]] = [
        (save, backward, cost, is_freed)
        for backward in trace.backwards
        for save, cost, is_freed in sorted(backward.spoiled, key=lambda entry: _unpacking_order(entry[0]))
    ]
    # Weights and buffers are routinely updated or reloaded after a forward that nobody differentiates.
    routine = ("parameter", "buffer") if trace.updates else ("parameter",)
    unreached = (save for save in reversed(trace.spoiled) if save.node.first_backward is None and save.op != "unseen")
    reached += [(save, None, 0.0, False) for save in unreached if save.tensor.storage.role not in routine]
    faults: list[OverwrittenSave] = []
    repeats: dict[object, int] = {}
    for save, backward, cost, is_freed in reached:
        key = (save.site.node, save.op, save.operand, save.shape, backward and backward.site.node, is_freed)
        if repeats.get(key, 0) < limits.REPEATS_PER_SAVE * (1 if save.tensor.storage.is_state else 4):
            found = list(_faults_of(trace, save, backward, cost, is_freed, diverted))
            repeats[key] = repeats.get(key, 0) + bool(found)
            faults += found
    return faults
