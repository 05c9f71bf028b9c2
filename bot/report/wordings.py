"""How torch words the errors beside the overwritten save, release by release."""

from __future__ import annotations

from typing import Final, NamedTuple

from bot.model.kinds import Error, Wording
from bot.model.versions import Version


class Phrase(NamedTuple):
    wording: Wording
    text: str  # only its letters count
    releases: tuple[Version, ...] = ()  # some that print it, likeliest first; empty if current ones do
    stands_alone: bool = True  # False: too common to mean the error without another phrase before it

    @property
    def letters(self) -> str:
        return "".join(filter(str.isalpha, self.text)).lower()


class Family(NamedTuple):
    quote: str  # how an answer names the error
    phrases: tuple[Phrase, ...]


_FREED: Final = Wording.FREED_GRAPH

WORDINGS: Final = {
    Error.SECOND_BACKWARD: Family(
        "Trying to backward through the graph a second time",
        (
            Phrase(_FREED, "backward through the graph a second time"),
            Phrase(_FREED, "backward through the graph second time", ((0, 1),)),
            Phrase(_FREED, "but the buffers have already been freed", ((1, 4), (1, 0))),
            Phrase(_FREED, "the saved intermediate results have already been freed", ((1, 7),)),
            Phrase(_FREED, "directly access saved variables after they have already been freed", ((1, 9),)),
            Phrase(_FREED, "directly access saved tensors after they have already been freed"),
        ),
    ),
    Error.LEAF_WRITE: Family(
        "a leaf Variable that requires grad is being used in an in-place operation",
        (
            Phrase(Wording.VIEW_OF_LEAF, "view of a leaf Variable that requires grad is being used in an in-place"),
            Phrase(Wording.LEAF, "leaf Variable that requires grad is being used in an in-place"),
            Phrase(Wording.LEAF, "leaf Variable that requires grad has been used in an in-place", ((1, 4), (1, 0))),
            Phrase(Wording.MOVED_LEAF, "leaf variable has been moved into the graph interior", ((1, 7), (1, 3))),
            Phrase(Wording.MOVED_LEAF, "leaf variable was used in an inplace operation", ((0, 1),)),
        ),
    ),
    Error.VIEW_WRITE: Family(
        "is a view and is being modified inplace",
        (
            Phrase(Wording.VIEW_WRITTEN, "is a view and is being modified inplace"),
            Phrase(Wording.VIEW_WRITTEN, "mode and is being modified inplace"),
            Phrase(Wording.BASE_WRITTEN, "its base or another view of its base has been modified inplace"),
            Phrase(Wording.MULTIPLE_VIEWS, "output of a function that returns multiple views"),
            Phrase(Wording.MULTIPLE_VIEWS, "Inplace operators on such views are being deprecated", ((1, 7),)),
            Phrase(Wording.MULTIPLE_VIEWS, "Inplace operators on such views is forbidden", ((1, 8),)),
            Phrase(Wording.FUNCTION_VIEW, "view was created inside a custom Function"),
            Phrase(Wording.FUNCTION_VIEW, "You can remove this warning by cloning", ((1, 9),), stands_alone=False),
            Phrase(Wording.UNTRACKED_VIEW, "this use case is ambiguous and error-prone", stands_alone=False),
        ),
    ),
    Error.INFERENCE_TENSOR: Family(
        "Inference tensors cannot be saved for backward, or updated in place",
        (
            Phrase(Wording.INFERENCE_WRITTEN, "Inplace update to inference tensor outside InferenceMode"),
            Phrase(Wording.INFERENCE_SAVED, "Inference tensors cannot be saved for backward"),
            Phrase(Wording.INFERENCE_TRACKED, "requires_grad=True on inference tensor outside InferenceMode"),
            Phrase(Wording.INFERENCE_TRACKED, "Inference tensors do not track version counter"),
        ),
    ),
    Error.OVERLAPPING_WRITE: Family(
        "the written-to tensor refers to a single memory location",
        (
            Phrase(Wording.REPEATED_ELEMENTS, "one element of the written-to tensor refers to a single memory"),
            Phrase(Wording.OVERLAPPING_INPUT, "tensor and the written-to tensor refer to a single memory"),
        ),
    ),
}
