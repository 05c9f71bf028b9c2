"""Looks an op up in the generated table, with the differences of older releases and of CUDA applied."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from bot.autograd.ops.data import load, nearest, release
from bot.autograd.ops.nodes import node_stem


@dataclass(frozen=True)
class Op:
    name: str
    params: tuple[str, ...]  # positional parameters of the functional form; a method passes self first
    operands: tuple[str, ...]  # the params that can be tensors, or a list of them
    differentiable: frozenset[str]  # operands that the result's gradient reaches
    saves: Mapping[str, frozenset[str]]  # operand or "result": saved when any of these operands requires grad
    saved_as: Mapping[str, str]  # "transposed", "flattened" (above rank 2 only) or "view", where the op saves a view
    node: str | None  # the result's grad_fn as 1.10 to 2.12 spell it
    result: Literal["fresh", "view", "view-or-copy", "inplace"]
    returns: int  # 1, a tuple's length, or 0 for a sequence of views
    shape: Literal["same", "broadcast", "reduce", "other"]
    dtype: str | None  # "bool" or "int64" where the operands do not decide it

    def __hash__(self) -> int:
        return hash(self.name)


def op_names() -> Collection[str]:
    return load("table").keys()


def probed_releases() -> list[tuple[int, int]]:
    """The releases that the table and its history were measured on, oldest first."""
    return [release(version) for version in load("history")["releases"]]


# Bounded, because names come from the repositories that a long-lived worker reads.
@lru_cache(maxsize=8192)
def lookup(name: str, torch: tuple[int, int], device: str | None = None) -> Op | None:
    """The op as that release runs it on that device ("cuda", "cuda:0"; anything else is the CPU)."""
    current = load("table").get(name)
    if current is None:
        return None
    row = {**current, **_measured_difference(name, torch)}
    on_cuda = device is not None and device.startswith("cuda")
    for note in load("notes")["notes"]:
        if name in note["ops"] and _applies(note, torch, on_cuda):
            row.update(note["set"])
    return Op(
        name=name,
        params=tuple(row["params"]),
        operands=tuple(row["operands"]),
        differentiable=frozenset(row["differentiable"]),
        saves={saved: frozenset(causes) for saved, causes in row["saves"].items()},
        saved_as=dict(row["saved_as"]),
        node=row["node"],
        result=row["result"],
        returns=row["returns"],
        shape=row["shape"],
        dtype=row["dtype"],
    )


def _measured_difference(name: str, torch: tuple[int, int]) -> Mapping[str, Any]:
    history = load("history")
    version = nearest(history["releases"], torch)
    for difference in history["ops"].get(name, ()):
        if version in difference["in"]:
            changed: Mapping[str, Any] = difference["set"]
            return changed
    return {}


def _applies(note: Mapping[str, Any], torch: tuple[int, int], on_cuda: bool) -> bool:
    if note.get("device") == "cuda" and not on_cuda:
        return False
    return release(note.get("from", "0.0")) <= torch <= release(note.get("until", "999.0"))


@cache
def nodes_that(effect: Literal["save their result", "view"]) -> frozenset[str]:
    """By their stems."""
    rows = (row for row in load("table").values() if row["node"])
    wanted = (
        row for row in rows if (row["result"].startswith("view") if effect == "view" else "result" in row["saves"])
    )
    return frozenset(node_stem(row["node"]) for row in wanted)
