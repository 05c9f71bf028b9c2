"""The vocabulary that the analysis shares with rules, fixes and replay."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Error(StrEnum):
    """Which of torch's errors a fault raises."""

    OVERWRITTEN_SAVE = "overwritten-save"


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
