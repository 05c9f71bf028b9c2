"""The one table of evidence. Weights add up like negative log-odds: a positive one speaks against a fault.

Fit asks whether the predicted message matches. Reach asks whether the reporter's run gets to the fault.
"""

from __future__ import annotations

from functools import partial
from typing import Final, Literal, NamedTuple

RULED_OUT: Final = 4.0  # a fault with this much against its fit is dropped


class Sign(NamedTuple):
    question: Literal["fit", "reach"]
    weight: float
    sentence: str = ""  # shown as a clue, or for a contradiction as the reason for doubt
    contradicts: bool = False  # a fault with such a sign is a suspect at most


_fit, _reach = partial(Sign, "fit"), partial(Sign, "reach")

# The node in the message.
SAME_NODE: Final = _fit(0.0, "torch would name this tensor after the node `{}`, as the message does")
NO_NODE: Final = _fit(0.0, "torch would name no node for this tensor, as in the message")
NODE_OF_THE_WRITE: Final = _fit(0.0, "the message names the node that this write makes")
NODE_OF_A_CALLER: Final = _fit(0.2)  # what the caller hands over may well come from it
REPLICA: Final = _fit(0.2)  # DataParallel's copy of a parameter
UNTOLD_NODE: Final = _fit(1.0)
UNTOLD_NODE_FOR_NONE: Final = _fit(2.0)
MISSED_VIEW: Final = _fit(2.0)
MISSED_DETACH: Final = _fit(3.0)
OTHER_NODE: Final = _fit(RULED_OUT)
OWN_FUNCTION: Final = _reach(-1.0, "the report names the custom `Function` that saves it")

# The shape. Most sizes come from defaults that the reporter may have changed.
SAME_RANK: Final = _fit(-0.3)
SAME_SIZE: Final = _fit(-0.6)
SAME_SMALL_SIZE: Final = _fit(-0.25)
MOST_FOR_SIZES: Final = 2.5  # times SAME_SIZE
SAME_SHAPE: Final = _fit(0.0, "the source gives it the shape `[{}]`, which fits the message")
OTHER_SIZE: Final = _fit(0.7)
OTHER_LITERAL_SIZE: Final = _fit(0.0, "a size that the source spells out differs from the message", True)
OTHER_RANK: Final = _fit(2.0)
OTHER_RANK_OF_STATE: Final = _fit(RULED_OUT)
INVENTED_SIZES: Final = 0.3  # the share of a size's weight that counts where we made the arguments up
FAILS_WHATEVER_THE_SIZES: Final = _fit(1.6, "this `backward()` fails, but the message describes another tensor", True)

# The counters and the dtype.
SAME_EXPECTED: Final = _fit(-0.2, "expected version {}: it has {} when it is saved")
OTHER_EXPECTED: Final = _fit(1.2)
WRITES_WITHIN: Final = _fit(-0.1, "version {} against {}: {} the save")
SAME_WRITES: Final = _fit(-0.5, WRITES_WITHIN.sentence)
OTHER_WRITES: Final = _fit(0.8)
UNINITIALISED_WEIGHT: Final = _fit(0.5)  # making a layer writes its weight once
SAME_INTEGER_DTYPE: Final = _fit(-0.5, "it is an index or mask of dtype `{}`, as in the message")
UNLIKELY_DTYPE: Final = _fit(1.0)
OTHER_DTYPE: Final = _fit(RULED_OUT)
LATER_VERSION_GUESS: Final = _fit(0.15)  # for each likelier torch version
ANCIENT_VERSION_GUESS: Final = _fit(0.4)
DDP_UNMENTIONED: Final = _fit(0.8)
FREED: Final = _fit(1.3)  # without `retain_graph`, torch raises another error first
FREED_BUT_RETAINED: Final = _fit(0.3)

# Tracebacks.
TRACED: Final = _reach(-3.0, "the run-time trace names the same line")
NOT_TRACED: Final = _fit(2.0)
PASTED_BACKWARD: Final = _reach(-0.5)
SAME_BACKWARD: Final = _reach(-0.8, "the `backward()` in the traceback needs this tensor")
SAME_CALLER: Final = _reach(-0.4)
OTHER_BACKWARD: Final = _fit(1.0)
BACKWARD_IN_ANOTHER_FILE: Final = _fit(2.0)
LOOP_NOT_RUN: Final = _fit(RULED_OUT)  # the reporter trains with a loop of their own
SAME_SAVE: Final = _reach(-2.0, "{} shows the line that saves it")
SAVE_IN_THE_FILE: Final = _fit(0.8, "anomaly mode shows the save on another line", True)
SAVE_ELSEWHERE: Final = _fit(1.5, "anomaly mode shows the save in another file", True)
SAVE_OUTSIDE: Final = _fit(2.5, "anomaly mode shows the save in code that is not in the repository", True)
SAME_SAVER: Final = _fit(-0.5, "anomaly mode names the op that saves it")
OTHER_SAVER: Final = _fit(0.3)  # composite ops and CUDA kernels go by other names
POINTED_AT: Final = _reach(-0.8, "the report links or quotes this line")

# The errors without a fingerprint.
SAME_WORDING: Final = _fit(0.0, "torch would word its error as the report does")
OTHER_WORDING: Final = _fit(2.0, "torch would word its error differently", True)
RAISED_HERE: Final = _reach(-2.0, "the traceback ends where torch would raise it")
RAISED_NEARBY: Final = _reach(
    -1.5, "the traceback ends in the same function, a few lines from where torch would raise it"
)
PER_LINE_OF_DRIFT: Final = _reach(0.1)
RAISED_BELOW: Final = _fit(0.6)  # the traceback leads here, but would have to be cut off
RAISED_ELSEWHERE: Final = _fit(2.5, "the traceback ends on another line", True)

# Where the run started. These also order the queue.
REPORTERS_OWN: Final = _reach(0.0)  # the pasted code, or the script that they ran
PASTED_DEFINITION: Final = _reach(0.1)
MENTIONED_SCRIPT: Final = _reach(0.1)
IN_TRACEBACK: Final = _reach(0.2)
NAMED_DEFINITION: Final = _reach(0.3)
LIKELY_SCRIPT: Final = _reach(0.3)
NAMED_FILE: Final = _reach(0.5)
MENTIONED_FILE: Final = _reach(0.6)
TRAINING_FUNCTION: Final = _reach(0.7)
IMPORTED: Final = _reach(0.9)
ELSEWHERE: Final = _reach(1.5)
NOT_IMPORTED: Final = _reach(0.3, "the script in the traceback does not import this file", True)
BYPASSED: Final = _reach(0.6)  # a script that trains runs the function, and goes round the line
NOT_NEEDED: Final = _reach(0.4)  # the script in the traceback trains without this file
IN_A_TEST: Final = _reach(0.6)
HELPER: Final = _reach(0.6)  # most plain functions, such as plotting and decoding, are never trained through
NOT_THE_NAMED_SCRIPT: Final = _reach(0.4)
IN_ANOTHER_SCRIPT: Final = _reach(2.0, "the reporter ran another script", True)
OTHER_START: Final = _reach(0.2)  # another config file or command line
ONLY_INFERENCE: Final = _reach(0.8)
LATENT: Final = _reach(1.2)  # in place of the full price of what the caller has to do


class Evidence:
    def __init__(self) -> None:
        self.signs: list[Sign] = []

    def add(self, sign: Sign, *details: object, times: float = 1.0) -> None:
        self.signs.append(sign._replace(weight=sign.weight * times, sentence=sign.sentence.format(*details)))

    def has(self, sign: Sign) -> bool:
        return sign in self.signs

    @property
    def against(self) -> float:
        return sum(sign.weight for sign in self.signs if sign.question == "fit" and sign.weight > 0)

    @property
    def likeness(self) -> float:
        return -sum(sign.weight for sign in self.signs if sign.question == "fit" and sign.weight < 0)

    @property
    def remoteness(self) -> float:
        return sum(sign.weight for sign in self.signs if sign.question == "reach")

    @property
    def penalty(self) -> float:
        return sum(sign.weight for sign in self.signs)

    @property
    def clues(self) -> tuple[str, ...]:
        return tuple(sign.sentence for sign in self.signs if sign.sentence and not sign.contradicts)

    @property
    def contradictions(self) -> tuple[str, ...]:
        return tuple(sign.sentence for sign in self.signs if sign.contradicts)
