"""The checker for a write to a restricted view, and for the use of one after its memory was written."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from bot.autograd.events import Backward, Node, Restriction, Tensor, Trace, Use, Write
from bot.engine.guards import Guard
from bot.engine.sites import Site
from bot.faults.fault import Misuse, terms
from bot.model.kinds import Error, Kind, Wording

# A Function with several outputs is worded like `chunk`.
_BY_MAKER: Final = {
    "pieces": (Kind.PIECE_WRITE, {Wording.MULTIPLE_VIEWS}),
    "function": (Kind.FUNCTION_VIEW_WRITE, {Wording.FUNCTION_VIEW, Wording.MULTIPLE_VIEWS}),
    "hook": (Kind.FUNCTION_VIEW_WRITE, {Wording.FUNCTION_VIEW, Wording.MULTIPLE_VIEWS}),
    "no_grad": (Kind.UNTRACKED_VIEW_WRITE, {Wording.UNTRACKED_VIEW}),
    "inference_mode": (Kind.UNTRACKED_VIEW_WRITE, {Wording.UNTRACKED_VIEW}),
}


@dataclass(frozen=True, eq=False, repr=False)
class ViewWrite(Misuse):
    error = Error.VIEW_WRITE

    write: Write
    view: Tensor  # the target, or the view that is read at `raised_at` after its base was written
    restriction: Restriction

    @property
    def tracked(self) -> tuple[Node, ...]:
        return tuple(filter(None, (self.view.node, self.write.node)))

    @property
    def site(self) -> Site:
        return self.write.site

    @property
    def origin(self) -> Site | None:
        """In a `Sequential` the view and the write share a line, which leaves the in-place module to name."""
        places = [self.restriction.site, self.write.constructed]
        if self.write.form == "flag" and self.restriction.maker != "pieces":
            places = places[::-1]
        return next((site for site in places if site and site.call.function and site.key != self.site.key), None)


def _fault(trace: Trace, guard: Guard, write: Write, view: Tensor, read: Use | Backward | None = None) -> ViewWrite:
    assert view.restriction is not None
    kind, tails = _BY_MAKER[view.restriction.maker]
    return ViewWrite(
        kind,
        **terms(trace, guard),
        wordings=frozenset({Wording.BASE_WRITTEN if read else Wording.VIEW_WRITTEN, *tails}),
        raised_at=(read or write).site,
        order=(read or write).order,
        backward=read if isinstance(read, Backward) else None,
        write=write,
        view=view,
        restriction=view.restriction,
    )


def find(trace: Trace) -> list[ViewWrite]:
    found: list[ViewWrite] = []
    for attempt in trace.attempts:
        write = attempt.write
        if write.tensor.restriction and attempt.is_recording and (attempt.target_needs_grad or attempt.sources):
            found.append(_fault(trace, write.guard, write, write.tensor))
    refused = {fault.write for fault in found}
    reads: list[tuple[Tensor, Use | Backward]] = [(use.tensor, use) for use in trace.uses if use.action == "read"]
    # To unpack a saved view is to read it, so this error then takes the place of the overwritten save's.
    reads += [(save.tensor, one) for one in trace.backwards for save, _, _ in one.spoiled if save.tensor.node]
    for view, use in reads:
        made = view.restriction.order if view.restriction else use.order
        for write in (one for one in view.storage.writes if made < one.order < use.order):
            if write not in refused and (guard := trace.guards.both(write.guard, use.guard)):
                found.append(_fault(trace, guard, write, view, use))
                break
    return sorted(found, key=lambda fault: fault.order)
