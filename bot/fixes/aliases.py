"""Whether anything relies on a write being in place."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Final

from bot.autograd.events import Write
from bot.engine.sites import Site
from bot.fixes.edits import Unfit
from bot.fixes.plan import Plan, Revision, is_part_of, place_in_words, tensors_of
from bot.fixes.sharing.proof import other_holders
from bot.fixes.sharing.shares import Holder
from bot.fixes.sharing.tracker import Question
from bot.fixes.syntax import (
    FUNCTIONS,
    dotted,
    in_scope,
    parameter_names,
    receiver_of,
)
from bot.search.check import statement_at

_NOTED_WRITES: Final = 8
_MISSES_THE_WRITE: Final = "The tensor {}. If it is read from there afterwards, it no longer shows the write."
_CALLER_SEES_IT: Final = (
    "The write also changes the tensor that the caller passed in, and the caller goes on to use it. "
    "The patch keeps that. If it is not meant, make the write out of place instead."
)


def is_observed(write: Write) -> bool:
    """A read is noted only on the last few writes before it, so an observer of a much later write counts too."""
    writes = write.tensor.storage.writes
    distant = [later for later in writes if later.order >= write.order][_NOTED_WRITES:]
    return any(map(_observers_of, (write, *distant)))


def _only_other_pieces_are_read(revision: Revision, write: Write) -> bool:
    """The pieces of one `chunk` have a version counter in common, but no element."""
    ours, storage = write.tensor.restriction, write.tensor.storage
    if ours is None or ours.maker != "pieces":
        return False
    for observer in _observers_of(write):
        loads = [one for one in revision.loads_of(storage) if one.order > write.order and is_part_of(observer, one)]
        read = [tensor for load in loads for tensor in tensors_of(load.value) if tensor.storage is storage]
        older = [tensor.restriction for tensor in read if tensor.order < write.order]
        if not older or not all(one and one is not ours and one.site.node is ours.site.node for one in older):
            return False
    return True


def doubts_about_keeping(write: Write) -> tuple[str, ...]:
    """A function that returns a result seldom means to change its argument too, so a caller that sees it is news."""
    call = write.site.call
    is_arithmetic = write.form in ("augmented", "method") and write.tensor.storage.role == "result"
    is_seen_outside = any(all(site.call is not call for site in one.stack()) for one in write.observers)
    written = dotted(getattr(write.site.node, "target", None) or receiver_of(write.site.node))
    is_by_the_way = returns_something(write) and written in parameter_names(call.definition)
    return (_CALLER_SEES_IT,) if is_arithmetic and is_by_the_way and is_seen_outside and _is_argument(write) else ()


def _observers_of(write: Write) -> list[Site]:
    site = write.site
    if isinstance(site.statement, ast.AugAssign) and site.node in (site.statement, site.statement.target):
        # The write is the last thing that the statement computes, and storing `a[i] += b` back into `a` is no read.
        return [other for other in write.observers if not is_part_of(other, site)]
    return write.observers


def describe(revision: Revision, holder: Holder) -> str:
    if not holder.line:
        return holder.what.rstrip(",")
    return f"{holder.what} at {place_in_words(revision.tree, holder.path, holder.line)}"


def caveats_for(revision: Revision, holders: Sequence[Holder]) -> tuple[str, ...]:
    return tuple(_MISSES_THE_WRITE.format(describe(revision, holder)) for holder in holders[:1])


def sent_to_a_copy(
    revision: Revision, plan: Plan, writes: Sequence[Write], question: Question, is_preferred: bool = False
) -> Plan:
    """The plan, with a caveat for whatever may rely on these writes. Raises Unfit where something plainly does.

    A preferred plan gives way only to a reader in the reported run itself.
    """
    for write in writes:
        tensor = write.tensor
        # Under no_grad the copy would drop out of the graph.
        is_seen = is_observed(write) and not _only_other_pieces_are_read(revision, write)
        if is_seen or tensor.storage.is_state or (write.node is None and tensor.requires_grad):
            raise Unfit
        if _is_argument(write) and not returns_something(write) and "." not in (question.follows or ""):
            raise Unfit  # the write is all that the function is for
    holders = other_holders(revision, [write.site for write in writes], question)
    readers = [statement_at(revision.tree.parse(one.path), one.line) for one in holders if one.is_sure]
    if readers and not (is_preferred and revision.trace.record.statements.isdisjoint(readers)):
        raise Unfit
    caveats = (*plan.caveats, *caveats_for(revision, holders))
    return plan._replace(caveats=caveats, is_last_resort=plan.is_last_resort or (bool(holders) and not is_preferred))


def returns_something(write: Write) -> bool:
    definition = write.site.call.definition
    return any(isinstance(part, ast.Return) and part.value for part in in_scope(definition))


def _is_argument(write: Write) -> bool:
    storage, call = write.tensor.storage, write.site.call
    if not isinstance(call.definition, FUNCTIONS) or storage.root is None:
        return False
    return storage.role in ("argument", "unseen") or all(site.call is not call for site in storage.root.site.stack())
