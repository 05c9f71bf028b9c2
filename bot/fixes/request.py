"""What is asked of the fixer, and what it answers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from bot.autograd.context import AS_REPORTED, Variant
from bot.autograd.events import Trace
from bot.faults.overwritten import OverwrittenSave
from bot.model.kinds import Strategy
from bot.model.versions import Version
from bot.source import SourceTree


class FixRequest(NamedTuple):
    tree: SourceTree
    fault: OverwrittenSave
    companions: tuple[OverwrittenSave, ...]  # the other faults that the same run would trip on, at any write
    known: tuple[OverwrittenSave, ...]  # every fault of the same trace, so that a new one can be told from an old one
    strategies: tuple[Strategy, ...]  # the rule's, in order of preference
    torch: Version  # the reporter's, stated or likeliest
    torch_is_stated: bool
    reanalyse: Callable[[SourceTree, Variant], Trace]  # runs the same entry point on a patched tree
    variant: Variant = AS_REPORTED


class Run(NamedTuple):
    """The reported run, whichever error it raised."""

    tree: SourceTree
    torch: Version
    torch_is_stated: bool
    reanalyse: Callable[[SourceTree, Variant], Trace]


class Refusal(NamedTuple):
    reason: str  # why no diff is offered, in our own words
