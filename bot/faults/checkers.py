"""The one list of checkers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Final, NamedTuple

from bot import limits
from bot.autograd.events import Trace
from bot.faults import inference, leaves, overlap, overwritten, second_backward, views
from bot.faults.fault import Misuse
from bot.faults.overwritten import OverwrittenSave
from bot.model.kinds import Error

AnyFault = OverwrittenSave | Misuse


class Checker(NamedTuple):
    find: Callable[[Trace], Iterable[AnyFault]]  # in the order that torch would meet them
    near_writes: re.Pattern[str] | None = None  # text that moves a write near it up the queue; None: no write matters
    leads: re.Pattern[str] | None = None  # lines that are worth a run though they write nothing


CHECKERS: Final = {
    Error.OVERWRITTEN_SAVE: Checker(overwritten.find_faults),
    Error.SECOND_BACKWARD: Checker(second_backward.find, leads=re.compile(r"\.backward\(|autograd\.grad\(")),
    Error.LEAF_WRITE: Checker(leaves.find, re.compile(r"requires_grad|[pP]arameters?\(|\.weight\b|\.bias\b")),
    Error.VIEW_WRITE: Checker(views.find, re.compile(r"chunk\(|split\(|unbind\(|\.apply\(|backward_hook|no_grad")),
    Error.INFERENCE_TENSOR: Checker(inference.find, re.compile("inference_mode"), re.compile("inference_mode")),
    Error.OVERLAPPING_WRITE: Checker(overlap.find, re.compile(r"expand|broadcast_t|\b(\w+)\[.*\b\1\b")),
}


def faults_in(trace: Trace, errors: Collection[Error]) -> list[AnyFault]:
    """Error by error. A misuse that a loop or a stack of layers repeats is listed a few times only."""
    found: list[AnyFault] = []
    repeats = Counter[object]()
    for error, checker in CHECKERS.items():
        for fault in checker.find(trace) if error in errors else ():
            if isinstance(fault, Misuse):
                key = (
                    fault.kind,
                    round(fault.cost, 1),
                    *(site.node for site in (*fault.causes, *fault.raised_at.stack())),
                )
                repeats[key] += 1
                if repeats[key] > limits.REPEATS_PER_SAVE:
                    continue
            found.append(fault)
    return found
