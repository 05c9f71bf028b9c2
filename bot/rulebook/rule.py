"""A rule and its message signature, as plain data."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from pathlib import Path

from bot.model.kinds import Kind, Strategy, Wording
from bot.model.report import Report
from bot.model.versions import Version


def short_node(name: str) -> str:
    """A node's name as torch 2.13 spells it: `ReluBackward` and `ReluBackward0` both give `Relu`."""
    return re.sub(r"Backward(?:0|([1-9]))?$", r"\1", name.rpartition("::")[2])


@dataclass(frozen=True)
class TorchRange:
    since: Version | None = None
    before: Version | None = None

    def admits(self, version: Version | None) -> bool:
        """An unknown version is admitted."""
        if version is None:
            return True
        return (self.since is None or version >= self.since) and (self.before is None or version < self.before)

    def __str__(self) -> str:
        bounds = (("from", self.since), ("before", self.before))
        return ", ".join(f"{word} {bound[0]}.{bound[1]}" for word, bound in bounds if bound) or "any"


@dataclass(frozen=True)
class Pattern:
    """One form of torch's message. A field that is None accepts anything; any other must be stated, and agree."""

    nodes: tuple[str, ...] | None = None
    unnamed: bool | None = None
    dtypes: tuple[str, ...] | None = None
    ranks: tuple[int, ...] | None = None
    expected: tuple[int, int | None] | None = None  # inclusive bounds of the expected version
    writes: tuple[int, int | None] | None = None  # inclusive bounds of actual minus expected
    saved_by_other: bool | None = None  # anomaly mode names another node than the message does
    wordings: tuple[Wording, ...] | None = None  # the message has one of them; None is the overwritten save
    shared: bool = False  # other causes print this as often, so it never picks a rule by itself

    @property
    def conditions(self) -> int:
        return sum(getattr(self, field.name) is not None for field in fields(self) if field.name != "shared")

    def fits(self, report: Report) -> bool:
        error = report.error
        if error is None or (error.wordings.isdisjoint(self.wordings) if self.wordings else error.wordings):
            return False
        node = short_node(error.grad_fn) if error.grad_fn else None
        saved_by_other = bool(node and report.anomaly_node and short_node(report.anomaly_node) != node)
        writes = None
        if error.version is not None and error.expected_version is not None:
            writes = error.version - error.expected_version
        return (
            (self.nodes is None or node in self.nodes)
            and self.unnamed in (None, error.unnamed)
            and (self.dtypes is None or error.dtype in self.dtypes)
            and (self.ranks is None or (error.shape is not None and len(error.shape) in self.ranks))
            and _within(error.expected_version, self.expected)
            and _within(writes, self.writes)
            and self.saved_by_other in (None, saved_by_other)
        )


def _within(value: int | None, bounds: tuple[int, int | None] | None) -> bool:
    if bounds is None:
        return True
    low, high = bounds
    return value is not None and value >= low and (high is None or value <= high)


@dataclass(frozen=True)
class Conditions:
    """What narrows a rule to some faults of its kind. Empty for the kind's general rule."""

    savers: tuple[str, ...] = ()
    writers: tuple[str, ...] = ()
    signature: bool = False  # the report must fit the rule's signature

    @property
    def count(self) -> int:
        return bool(self.savers) + bool(self.writers) + self.signature


@dataclass(frozen=True)
class Explanation:
    """Three short pieces of Markdown."""

    cause: str
    change: str
    why_now: str


@dataclass(frozen=True)
class Roles:
    """What a finding's lines do, each as the rest of a sentence. An overwritten save is worded without them."""

    line: str
    origin: str


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    kind: Kind
    signature: tuple[Pattern, ...]  # alternatives
    torch: TorchRange
    strategies: tuple[Strategy, ...]  # in order of preference
    references: tuple[str, ...]  # URLs
    when: Conditions
    folder: Path
    roles: Roles | None = None

    def fits(self, report: Report) -> bool:
        return any(pattern.fits(report) for pattern in self.signature)

    @property
    def broken(self) -> str:
        return (self.folder / "broken.py").read_text(encoding="utf-8")

    @property
    def fixed(self) -> str:
        return (self.folder / "fixed.py").read_text(encoding="utf-8")
