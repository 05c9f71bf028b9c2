"""What the simulation of autograd may have to assume, as a finding words it."""

from __future__ import annotations

from typing import Final

from bot.engine.costs import EDITED, EXCEPTION

SHARED_MEMORY: Final = "a reshape or conversion returns the same memory, not a copy"
INDEX_IS_NUMBER: Final = "an index that the caller passes is a plain number"
UNSEEN_CODE: Final = "code that could not be read saves this tensor"
UNSEEN_GRADIENT: Final = "the parameter has a gradient when the optimizer steps"
UNSEEN_OPTIMIZER: Final = "the optimizer, which is made elsewhere, holds these parameters"
UNSEEN_BACKWARD: Final = "this result is part of the loss"
CALLER_SAVES: Final = "the calling code has saved this tensor for its own backward pass"
CALLED_TWICE: Final = "it is called twice before one backward pass"
UNSEEN_FREES: Final = "code that could not be read saves tensors for its backward pass"
UNSEEN_KEEPS: Final = "what comes from code that could not be read is a tensor with a graph"
UNSEEN_TRAINABLE: Final = "the parameters of a model that could not be read require grad"
UNSEEN_RESULT: Final = "code that could not be read makes this tensor anew"
SAME_DEVICE: Final = "the tensor is already on the device that it is sent to, so no copy is made"
REPEATS: Final = "`expand` repeats elements in the part that is written"
RECORDS_RENORM: Final = "torch is a release of late 2019, which recorded `max_norm`'s write in the graph"
UP_TO_THE_CALLER: Final = (UNSEEN_CODE, UNSEEN_GRADIENT, UNSEEN_KEEPS, CALLER_SAVES, CALLED_TWICE, EDITED, EXCEPTION)
