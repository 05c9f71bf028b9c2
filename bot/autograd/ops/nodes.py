"""Node names, which torch has spelled in three ways."""

from functools import cache

from bot.autograd.ops.data import load, nearest

_DIGITS = "0123456789"


@cache
def _short_numbered() -> frozenset[str]:
    return frozenset(load("nodes")["short_numbered"])


def _keeps_zero(node: str, torch: tuple[int, int]) -> bool:
    """Before 1.10 only an op with several overloads had a number."""
    by_release = load("history")["numbered_zero"]
    return node in by_release[nearest(list(by_release), torch)]


def _split(node: str) -> tuple[str, str] | None:
    """("Relu", "0") for "ReluBackward0"; None for a name without that ending."""
    bare = node.rstrip(_DIGITS)
    stem = bare.removesuffix("Backward")
    return (stem, node[len(bare) :]) if stem and stem != bare else None


def node_stem(name: str) -> str:
    """The part of a node's name that is the same in every release."""
    name = name.rpartition("::")[2]
    if parts := _split(name):
        return parts[0]
    # In 2.13's short names only a list can tell an overload number (LeakyRelu1) from the op's own digit (Expm1).
    return name.rstrip(_DIGITS) if name in _short_numbered() else name


def spell(node: str, torch: tuple[int, int]) -> str:
    """How that release's error prints a node that is given in the spelling of 1.10 to 2.12."""
    parts = _split(node)
    if parts is None:
        return node
    stem, number = parts
    if torch >= (2, 13):
        return stem if number == "0" else stem + number
    if torch < (1, 10) and number == "0" and not _keeps_zero(node, torch):
        return f"{stem}Backward"
    return node
