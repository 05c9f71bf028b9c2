"""The scripts that train, and the other ways in which each may be started."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Final

from bot import limits
from bot.autograd.libraries import shell
from bot.search.notes import Run
from bot.search.outline import Outline

_DEFINED: Final = re.compile(r"def (\w+)")


def training_scripts(outline: Outline, paths: Iterable[str], wanted: Collection[str] = ()) -> Iterator[str]:
    """Those among the paths that train or import something that does; with `wanted`, that import one of these."""
    goals = set(wanted or outline.training_files)
    for path in paths:
        if not outline.is_for_another_framework(path) and outline.is_script(path):
            closure = outline.closure([path], limits.GOAL_FILES)
            if not goals.isdisjoint(closure) or (not wanted and any(map(outline.imports_by_name, closure))):
                yield path


def calls_a_trainer(outline: Outline, path: str) -> bool:
    """A namesake of the script's own, such as `main`, says nothing."""
    own = frozenset(_DEFINED.findall(outline.tree.text(path)))
    return bool(outline.goal_lines(outline.trainers("") - own, path))


def shipped_commands(outline: Outline, script: str) -> list[tuple[str, ...]]:
    """How the repository's shell scripts start this one."""
    name = posixpath.basename(script)
    return [one for one in shell.shipped_commands(outline.tree) if posixpath.basename(one[0]) == name and len(one) > 1]


def distance_from_training(run: Run) -> int:
    """A script that stopped short of everything may only have lacked an option; one that ran a model is inference."""
    if run.losses:
        return 0 if run.has_forwards else 1
    return 2 if run.exhausted or (run.pruned and not run.has_forwards) else 3 if run.has_forwards else 4
