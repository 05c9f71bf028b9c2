"""The change in words, for where no patch of these errors is sound."""

from __future__ import annotations

from typing import Final

from bot.model.kinds import Kind

ADVICE: Final = {
    Kind.LEAF_EDIT: (
        "If the write initialises or updates the tensor, put it under `torch.no_grad()`. If a gradient has to flow "
        "through it, write to a clone and use that clone from there on: under `no_grad` or through `.data`, whatever "
        "computed the written values would get no gradient."
    ),
    Kind.LEAF_FILL: (
        "Write to a clone and use that clone from there on, or create the tensor without `requires_grad` if nothing "
        "reads its own gradient. Under `no_grad` or through `.data`, whatever computed the written values would get "
        "no gradient."
    ),
    Kind.PIECE_WRITE: (
        "Take the piece by slicing or indexing, which allows the write and keeps it visible in the whole tensor. "
        "Go out of place only if nothing reads the overwritten piece or the whole tensor later."
    ),
    Kind.FUNCTION_VIEW_WRITE: (
        "Clone the result of the custom Function or the hooked module, and give that clone to all that should see the "
        "write. Dropping `inplace=True` changes what the network computes if later code reads the overwritten tensor."
    ),
    Kind.UNTRACKED_VIEW_WRITE: (
        "Take the view and make the write in the same mode: both under `torch.no_grad()` for an initialisation or "
        "update, and both outside it if a gradient has to flow. If the view is only a snapshot, clone it."
    ),
    Kind.INFERENCE_USE: (
        "Make the tensor under `torch.no_grad()` instead of `torch.inference_mode()`, or clone it outside the block. "
        "`detach()` and a clone inside the block leave an inference tensor."
    ),
    Kind.INFERENCE_WRITE: (
        "Make the tensor under `torch.no_grad()` instead of `torch.inference_mode()`, move the write into the block, "
        "or write to a clone that is made outside it."
    ),
    Kind.EXPANDED_WRITE: (
        "Clone the result of `expand` if each element is to have a value of its own. If the write is meant for the "
        "tensor that was expanded, such as a running average, reduce the values to its shape and write to it directly."
    ),
    Kind.SELF_OVERLAP: (
        "Clone the value or the mask that is read. A clone of the target would take the write and be thrown away."
    ),
}
RENORM: Final = (
    "This release of torch records the renormalisation that `max_norm` makes. Upgrade torch, or drop `max_norm` and "
    "renormalise the weight under `torch.no_grad()` after each step. Dropping it alone loses the bound."
)
