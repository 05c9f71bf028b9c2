"""The vocabulary that the analysis shares with rules, fixes and replay."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Final


class Error(StrEnum):
    """Which of torch's errors a fault raises."""

    OVERWRITTEN_SAVE = "overwritten-save"
    SECOND_BACKWARD = "second-backward"
    LEAF_WRITE = "leaf-write"
    VIEW_WRITE = "view-write"
    INFERENCE_TENSOR = "inference-tensor"
    OVERLAPPING_WRITE = "overlapping-write"


ALL_ERRORS: Final = frozenset(Error)


class Wording(StrEnum):
    """What a message says, in any release's words. That of an overwritten save has a fingerprint instead."""

    FREED_GRAPH = "freed-graph"
    LEAF = "leaf"
    VIEW_OF_LEAF = "view-of-leaf"
    MOVED_LEAF = "moved-leaf"
    VIEW_WRITTEN = "view-written"
    BASE_WRITTEN = "base-written"
    MULTIPLE_VIEWS = "multiple-views"
    FUNCTION_VIEW = "function-view"
    UNTRACKED_VIEW = "untracked-view"
    INFERENCE_WRITTEN = "inference-written"
    INFERENCE_SAVED = "inference-saved"
    INFERENCE_TRACKED = "inference-tracked"
    REPEATED_ELEMENTS = "repeated-elements"
    OVERLAPPING_INPUT = "overlapping-input"

    @property
    def is_raised_at_a_write(self) -> bool:
        return self in _AT_A_WRITE


_AT_A_WRITE: Final = frozenset(
    {
        Wording.LEAF,
        Wording.VIEW_OF_LEAF,
        Wording.VIEW_WRITTEN,
        Wording.INFERENCE_WRITTEN,
        Wording.REPEATED_ELEMENTS,
        Wording.OVERLAPPING_INPUT,
    }
)


class Kind(StrEnum):
    OUTPUT_WRITE = "output-write"  # y = relu(x); y += 1
    INPLACE_FLAG = "inplace-flag"  # a module or function with inplace=True does the write
    INPUT_WRITE = "input-write"  # x /= x.norm()
    SHAPE_WRITE = "shape-write"  # y.unsqueeze_(0)
    VIEW_WRITE = "view-write"  # y[..., :2] = ...
    LOOP_WRITE = "loop-write"  # a later iteration writes the state or mask that an earlier one saved
    EARLY_STEP = "early-step"  # step() between a forward and its backward
    CARRIED_GRAPH = "carried-graph"  # backward reaches the graph of an earlier iteration
    BUFFER_WRITE = "buffer-write"  # a buffer or queue is updated before backward
    PARAMETER_WRITE = "parameter-write"  # EMA, clipping or a manual update before backward
    DDP_BROADCAST = "ddp-broadcast"  # a second DDP forward broadcasts over saved buffers

    KEPT_STATE = "kept-state"  # a hidden state or running sum takes a freed graph into the next iteration
    SHARED_GRAPH = "shared-graph"  # two backward calls run through one forward
    HOISTED_GRAPH = "hoisted-graph"  # every iteration runs through what was computed before the loop
    LEAF_EDIT = "leaf-edit"  # weight[0] = 0, or p -= lr * p.grad
    LEAF_FILL = "leaf-fill"  # what is written into the leaf needs its gradient
    PIECE_WRITE = "piece-write"  # q, k = x.chunk(2); q *= s
    FUNCTION_VIEW_WRITE = "function-view-write"  # the view comes out of a custom Function or a backward hook
    UNTRACKED_VIEW_WRITE = "untracked-view-write"  # the view was taken while gradients were off
    INFERENCE_USE = "inference-use"  # autograd is to save or track an inference tensor
    INFERENCE_WRITE = "inference-write"
    EXPANDED_WRITE = "expanded-write"  # x.expand(3, 4).add_(1)
    SELF_OVERLAP = "self-overlap"  # x[1:] = x[:-1]

    @property
    def error(self) -> Error:
        return next((error for error, kinds in _KINDS.items() if self in kinds), Error.OVERWRITTEN_SAVE)


_KINDS: Final = {
    Error.SECOND_BACKWARD: (Kind.KEPT_STATE, Kind.SHARED_GRAPH, Kind.HOISTED_GRAPH),
    Error.LEAF_WRITE: (Kind.LEAF_EDIT, Kind.LEAF_FILL),
    Error.VIEW_WRITE: (Kind.PIECE_WRITE, Kind.FUNCTION_VIEW_WRITE, Kind.UNTRACKED_VIEW_WRITE),
    Error.INFERENCE_TENSOR: (Kind.INFERENCE_USE, Kind.INFERENCE_WRITE),
    Error.OVERLAPPING_WRITE: (Kind.EXPANDED_WRITE, Kind.SELF_OVERLAP),
}


class Strategy(StrEnum):
    OUT_OF_PLACE = "out-of-place"
    CLONE_BEFORE_WRITE = "clone-before-write"
    CLONE_SAVED = "clone-saved"  # the saving op gets a copy
    DROP_FLAG = "drop-flag"
    DETACH_INPUT = "detach-input"
    RECOMPUTE = "recompute"
    REORDER = "reorder"
    BACKWARD_INPUTS = "backward-inputs"
    DETACH_CARRIED = "detach-carried"
    NO_BROADCAST = "no-broadcast"
    NO_GRAD = "no-grad"
    DROP_REQUIRES_GRAD = "drop-requires-grad"
    CLONE_VIEW = "clone-view"  # where the view is taken
    ORDINARY_VIEW = "ordinary-view"
    CLONE_SOURCE = "clone-source"
    RESET_CARRIED = "reset-carried"
    USE_FRESH = "use-fresh"  # a new result is already there, and the loss reads the old one
    ONE_BACKWARD = "one-backward"
    RETAIN_GRAPH = "retain-graph"


@dataclass(frozen=True)
class Chain:
    """A fault as op names alone, so that replay never sees repository code or issue text."""

    kind: Kind
    saver: str | None  # key in the op table; None for a custom Function or a guess
    saved: str  # the saver's operand, or "result"
    needs_grad: frozenset[str]  # the saver's operands that require grad
    views_to_saved: tuple[str, ...]  # view ops from the base tensor to the saved one; "getitem" is basic indexing
    views_to_written: tuple[str, ...]
    writes: tuple[str, ...]  # op table keys, or "setitem", "index_put_", "step", "broadcast"
    tracked: bool  # False when the write runs under no_grad or through detach()
