"""The checker for a write to a leaf that requires grad, or to a view of one, while gradients are on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from bot.autograd import guesses
from bot.autograd.events import Attempt, Node, Tensor, Trace, Write, ancestors
from bot.engine.guards import ALWAYS
from bot.engine.sites import Site
from bot.faults.fault import Misuse, terms
from bot.model.kinds import Error, Kind, Wording

_RECORDED_RENORM: Final = ((1, 3), (1, 4))


@dataclass(frozen=True, eq=False, repr=False)
class LeafWrite(Misuse):
    error = Error.LEAF_WRITE

    write: Write
    leaf: Tensor  # its `site` made it, and its storage's `role` tells a parameter from an accumulator
    value_needs_grad: bool  # it comes from some other tensor that is trained
    is_backpropagated: bool  # a later backward, real or assumed, runs through the write

    @property
    def site(self) -> Site:
        return self.write.site

    @property
    def origin(self) -> Site | None:
        made = self.leaf.site
        is_seen = self.leaf.storage.role in ("result", "parameter") and not self.leaf.storage.owner
        return made if is_seen and made.call.function and made.key != self.site.key else None


def _comes_from_elsewhere(attempt: Attempt) -> bool:
    return any(not node.parents and node is not attempt.leaf_node for node in ancestors(attempt.sources))


def _wordings(attempt: Attempt) -> frozenset[Wording]:
    """Before 1.8 a write through a view passed, and the backward failed. Some indexes take no view."""
    if attempt.write.tensor.base is not None and attempt.write.tensor.view_op != "detach":
        return frozenset({Wording.VIEW_OF_LEAF, Wording.MOVED_LEAF})
    is_item = attempt.write.form == "item"
    return frozenset({Wording.LEAF, *((Wording.VIEW_OF_LEAF, Wording.MOVED_LEAF) if is_item else ())})


def find(trace: Trace) -> Iterator[LeafWrite]:
    guards = trace.guards
    reached: set[Node] | None = None
    for attempt in trace.attempts:
        write, leaf = attempt.write, attempt.leaf
        if leaf is None or attempt.leaf_node is None or write.tensor.restriction:  # torch checks the view first
            continue
        is_renorm = write.op == "renorm_" and write.module is not None and not attempt.is_recording
        versions = trace.versions.intersection(_RECORDED_RENORM) if is_renorm else trace.versions
        if not (attempt.is_recording or is_renorm) or not versions:
            continue
        guard = guards.both(write.guard, attempt.leaf_needs_grad)
        assumed = [guesses.UNSEEN_TRAINABLE] * bool(leaf.storage.owner) + [guesses.RECORDS_RENORM] * is_renorm
        moves = [move for move in trace.moves.get(attempt.leaf_node, ()) if move.order < write.order]
        for move in moves:
            guard = guards.without(guard, move.guard) if move.copies else guard
        if not guard:
            continue
        assumed += [guesses.SAME_DEVICE] * any(guards.both(guard, move.guard) for move in moves)
        if reached is None:
            reached = set(ancestors([(ALWAYS, node) for one in trace.backwards for _, node in one.roots]))
        needs_grad = _comes_from_elsewhere(attempt)
        is_fill = needs_grad and not leaf.storage.is_state  # a copy or average of other weights is an edit
        yield LeafWrite(
            Kind.LEAF_FILL if is_fill else Kind.LEAF_EDIT,
            **terms(trace, guard, *assumed) | {"versions": versions},
            wordings=frozenset({Wording.MOVED_LEAF}) if is_renorm else _wordings(attempt),
            raised_at=write.site,
            order=write.order,
            backward=next((one for one in trace.backwards if one.order > write.order), None),
            write=write,
            leaf=leaf,
            value_needs_grad=needs_grad,
            is_backpropagated=write.node in reached,
        )
