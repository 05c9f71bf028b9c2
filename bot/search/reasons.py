"""Why a write has its outcome."""

from __future__ import annotations

from typing import Final

FAILS: Final = "it overwrites a tensor that a backward pass needs"
RAISES: Final = "it leads to torch's `{}` error"

IF_GIVEN_SAVED: Final = "it fails if the caller passes a tensor that is saved for the backward pass"
IF_CALLED_BETWEEN: Final = "it fails if it runs between a forward pass and its backward pass"
IF_GIVEN_SUCH: Final = "it depends on what the caller passes, or has done to the model"
IF: Final = "it fails if {}"

NO_TENSOR: Final = "what it changes is not a tensor"
UNCOUNTED: Final = "it writes through `.data`, which autograd does not count"
NOT_TORCH: Final = "its file is written for another framework"
SETUP: Final = "it runs before any forward pass"
NO_WRITE_OF_ITS_OWN: Final = "the call changes no tensor itself; a write in what it calls has a line of its own"
NOT_SAVED: Final = "no backward pass needs the value that it overwrites"
OTHER_MESSAGE: Final = "it cannot give the reported message"

UNSEEN_TARGET: Final = "what it changes comes from code that could not be read"
UNMODELLED: Final = "the call is not one whose effect is known"
UNSEEN_SAVER: Final = "what this call saves could not be read"
HANDED_TO_UNSEEN: Final = "it hands a tensor to code that could not be read"
NOT_REACHED: Final = "no run got to it"
NEVER_APPLIED: Final = "no run used the module or function that it sets up"
CUT_SHORT: Final = "its check ran out of steps"
CALLERS_LEFT: Final = "it depends on callers that were not followed"
UNREADABLE: Final = "its file could not be parsed"
INTERNAL_ERROR: Final = "its check met an internal error"

NO_NEED: Final = "the answer did not depend on it"
NO_STEPS: Final = "the search ran out of steps before its turn"
NO_WRITE: Final = "nothing on this line writes in place"
