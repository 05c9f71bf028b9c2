"""The patches to try for a traced fault: those that reading the source finds, then guesses from its lines' syntax."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from bot.diagnosis.answer import patched_findings
from bot.fixes.traced import Line, TracedFault, guesses_for
from bot.internal_errors import raise_if_strict
from bot.model.diagnosis import Fix
from bot.model.kinds import Strategy
from bot.report import parse_report
from bot.source import SourceTree
from bot.trace import agent

# The analysis says in a caveat how a patch of these kinds changes training. Any other has to change nothing.
_CHANGE_TRAINING: Final = frozenset(
    {
        *(Strategy.DETACH_INPUT, Strategy.DETACH_CARRIED, Strategy.BACKWARD_INPUTS),
        *(Strategy.RECOMPUTE, Strategy.REORDER, Strategy.NO_BROADCAST),
        *(Strategy.RESET_CARRIED, Strategy.USE_FRESH),
    }
)
_PRODUCER: Final = re.compile(r"which is output \d+ of (\w+)")


class Candidate(NamedTuple):
    fix: Fix
    may_change_training: bool = False


def own_lines(stack: agent.Stack, tree: SourceTree, root: Path) -> list[Line]:
    """The frames in the working folder's own source. The tree holds no installed package."""
    paths = ((os.path.relpath(os.path.realpath(path), os.path.realpath(root)), line) for path, line, _ in stack)
    return [(path, line) for path, line in paths if path in tree]


def _traced(fault: agent.Fault, tree: SourceTree, root: Path) -> TracedFault:
    unseen = agent.Site("", ())
    saved, write = fault.saved or unseen, next(iter(fault.writes), unseen)
    producer = _PRODUCER.search(fault.message)
    saves_result = bool(producer and producer[1].partition("Backward")[0] == saved.op.partition("Backward")[0])
    stacks = (own_lines(stack, tree, root) for stack in (saved.stack, write.stack, fault.backward))
    return TracedFault(next(stacks), next(stacks), next(stacks), saved.op, write.op, saves_result, "step" in write.op)


def read_candidates(fault: agent.Fault, tree: SourceTree, root: Path) -> Iterator[Candidate]:
    for finding in patched_findings(parse_report(agent.format_block(fault, str(root))), tree):
        if fix := finding.fix:
            yield Candidate(fix, fix.safety == "review" and fix.strategy in _CHANGE_TRAINING)


def candidates_for(
    fault: agent.Fault, tree: SourceTree, root: Path, warn: Callable[[str], None]
) -> Iterator[Candidate]:
    try:
        yield from read_candidates(fault, tree, root)
    except Exception as error:  # the guesses need no analysis
        raise_if_strict(error)
        warn(f"The source could not be analysed: {type(error).__name__}: {error}")
    if fault.error == agent.OVERWRITTEN_SAVE:  # for the others, no reference could show that a guess is right
        yield from map(Candidate, guesses_for(tree, _traced(fault, tree, root)))
