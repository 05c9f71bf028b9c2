"""The change in words, for where no diff is offered."""

from __future__ import annotations

from typing import Final

from bot.faults.overwritten import OverwrittenSave
from bot.fixes.request import Refusal
from bot.fixes.training.carried import iteration_of
from bot.model.kinds import Kind

_OVERWRITE: Final = (
    "Other code may rely on this write being in place, and no place for a clone could be verified. "
    "Clone the tensor where it is saved, or write to a copy and pass that copy to whatever needs the new values."
)
_BY_KIND: Final = {
    Kind.EARLY_STEP: (
        "No small edit could be shown to give each optimizer the gradient of its own loss. "
        "Run the forward pass of the later loss after the step, or take both gradients before either step, "
        "each for its own parameters."
    ),
    Kind.CARRIED_GRAPH: (
        "No place was found to cut the old graph without also cutting a gradient that training needs. "
        "Detach a recurrent state after the step, and start a sum or list of losses afresh after its `backward()`. "
        "Compute a penalty, a cached result or fast weights again after each step: detached, they would train nothing."
    ),
    Kind.PARAMETER_WRITE: (
        "The update could not be moved without changing what the code around it computes. "
        "Make it before the forward pass or after `backward()`. What is only a target or a stored sample, such as an "
        "old policy's output or a replay buffer's actions, should be computed under `torch.no_grad()`."
    ),
    Kind.BUFFER_WRITE: (
        "The buffer is saved where no clone can be put, and its update could not be moved. "
        "Update it after `backward()`, or read a clone of it in the forward pass."
    ),
    Kind.DDP_BROADCAST: (
        "The wrapper's options are set where they could not be edited. "
        "Construct it with `broadcast_buffers=False`, or run one forward pass on the concatenated inputs."
    ),
}
_BUILT_ONCE: Final = (
    "The loss uses a tensor that was computed from the weights once, before the loop, and no edit could be shown to "
    "rebuild it. Compute it inside the loop, after each update. Detach it only if it is meant as a fixed target: "
    "nothing learns through a detached penalty, embedding or weight."
)
_NOTEBOOK: Final = " A notebook can be patched only where each line of code has a line of the file to itself."


def _is_built_once(fault: OverwrittenSave) -> bool:
    loop = fault.backward.site.iterates_after(fault.write.site) if fault.backward else None
    return fault.write.form == "step" and loop is not None and iteration_of(fault.save.site, loop) is None


def refusal_for(fault: OverwrittenSave) -> Refusal:
    advice = _BUILT_ONCE if _is_built_once(fault) else _BY_KIND.get(fault.kind, _OVERWRITE)
    return Refusal(advice + _NOTEBOOK * fault.write.site.path.endswith(".ipynb"))
