"""The checker for a tensor that is made under `inference_mode`, and then saved, tracked or written outside it."""

from __future__ import annotations

from dataclasses import dataclass

from bot.autograd import guesses
from bot.autograd.events import Tensor, Trace, Use, Write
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


def _fault(trace: Trace, event: Write | Use, wording: Wording) -> InferenceTensor:
    storage, write = event.tensor.storage, event if isinstance(event, Write) else None
    assert storage.inference is not None
    is_unseen = storage.role == "data" and not storage.is_uncounted
    return InferenceTensor(
        Kind.INFERENCE_WRITE if write else Kind.INFERENCE_USE,
        **terms(trace, event.guard, *[guesses.UNSEEN_RESULT] * is_unseen),
        wordings=frozenset({wording}),
        raised_at=event.site,
        order=event.order,
        backward=None,
        write=write,
        tensor=event.tensor,
        block=storage.inference,
    )


def find(trace: Trace) -> list[InferenceTensor]:
    found: list[InferenceTensor] = []
    for attempt in trace.attempts:
        tensor = attempt.write.tensor
        has_own_counter = tensor.detached or tensor.storage.is_uncounted
        if tensor.storage.inference is not None and not attempt.in_inference and not has_own_counter:
            found.append(_fault(trace, attempt.write, Wording.INFERENCE_WRITTEN))
    for use in trace.uses:
        if use.action != "read" and use.guard:
            found.append(
                _fault(trace, use, Wording.INFERENCE_SAVED if use.action == "save" else Wording.INFERENCE_TRACKED)
            )
    return sorted(found, key=lambda fault: fault.order)
