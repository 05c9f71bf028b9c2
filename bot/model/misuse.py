"""What replay is told of an error beside the overwritten save."""

from __future__ import annotations

from dataclasses import dataclass

from bot.model.kinds import Kind


@dataclass(frozen=True)
class MisuseChain:
    """Op names alone, like a `Chain`."""

    kind: Kind
    op: str | None  # key in the op table: the write, or for a second backward the op whose graph is freed
    maker: str | None = None  # what restricts the view: "pieces", "function", "hook", "no_grad" or "inference_mode"
    is_indirect: bool = False  # the write goes to a view of the leaf, or to the base of the restricted view
    needs_grad: frozenset[str] = frozenset()  # for a second backward, the op's operands that require grad
