"""The checker for a tensor that is made under `inference_mode`, and then saved, tracked or written outside it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from bot.autograd import guesses
from bot.autograd.events import Tensor, Trace, Write
from bot.engine.guards import Guard
from bot.engine.sites import Site
from bot.faults.fault import Misuse, terms
from bot.model.kinds import Error, Kind, Wording


@dataclass(frozen=True, eq=False, repr=False)
class InferenceTensor(Misuse):
    error = Error.INFERENCE_TENSOR

    tensor: Tensor
    block: Site  # the call of `inference_mode`, in a `with` or as a decorator

    @property
    def site(self) -> Site:
        return self.raised_at

    @property
    def origin(self) -> Site:
        return self.block

    @property
    def causes(self) -> tuple[Site, ...]:
        return (self.site,) if self.write else (self.site, self.block)


def _fault(
    trace: Trace, guard: Guard, wording: Wording, tensor: Tensor, site: Site, write: Write | None = None
) -> InferenceTensor:
    storage = tensor.storage
    assert storage.inference is not None
    is_unseen = storage.role == "data" and not storage.is_uncounted
    return InferenceTensor(
        Kind.INFERENCE_WRITE if write else Kind.INFERENCE_USE,
        **terms(trace, guard, *[guesses.UNSEEN_RESULT] * is_unseen),
        wordings=frozenset({wording}),
        raised_at=site,
        backward=None,
        write=write,
        tensor=tensor,
        block=storage.inference,
    )


def find(trace: Trace) -> Iterator[InferenceTensor]:
    found: list[tuple[int, InferenceTensor]] = []
    for attempt in trace.attempts:
        write, tensor = attempt.write, attempt.write.tensor
        is_own_counter = tensor.detached or tensor.storage.is_uncounted
        if tensor.storage.inference is not None and not attempt.in_inference and not is_own_counter:
            found.append(
                (write.order, _fault(trace, write.guard, Wording.INFERENCE_WRITTEN, tensor, write.site, write))
            )
    for use in trace.uses:
        if use.action != "read" and use.guard:
            wording = Wording.INFERENCE_SAVED if use.action == "save" else Wording.INFERENCE_TRACKED
            found.append((use.order, _fault(trace, use.guard, wording, use.tensor, use.site)))
    return (fault for _, fault in sorted(found, key=lambda pair: pair[0]))
