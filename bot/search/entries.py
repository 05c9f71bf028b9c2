"""Where a run starts, and which starting points lead to a line."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, Literal

from bot import limits
from bot.engine import costs
from bot.source import SourceTree

_Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = _Function | ast.ClassDef
CALLED_AS_MODULE: Final = ("forward", "__call__")


@dataclass(frozen=True)
class Entry:
    """A "bare" entry is a function on its own: `self` and the variables round it are unknown."""

    kind: Literal["script", "class", "function", "bare"]
    path: str
    name: str = ""  # "train", "Trainer.step" or "Block"
    span: tuple[int, int] = (0, 0)  # the definition's lines
    tolerance: float = costs.OVERRIDE  # how dear an assumption may be for its branch to be run
    budget: int = limits.CHECK_STEPS
    through: int = 0  # a line that is run even if constants lead round it
    twice: bool = False  # called twice before the backward pass
    config_rank: int = 0
    command: tuple[str, ...] = ()  # in place of the reporter's
    wanted: str = ""  # a class that the script's configs and names should select
    backwards: int | None = None  # stop at the end of the loop that makes this many backward calls
    until_step: bool = False  # and not before an optimizer has applied the last of them


def script(path: str) -> Entry:
    return Entry("script", path, tolerance=costs.LIKELY, budget=limits.SCRIPT_STEPS)


def definitions_in(scope: ast.AST) -> Iterator[Definition]:
    """Those directly in a module, class or function, also under `if` and `try`."""
    for block in ("body", "orelse", "handlers", "finalbody"):
        for child in getattr(scope, block, ()):
            yield from (child,) if isinstance(child, Definition) else definitions_in(child)


def enclosing(scope: ast.AST | None, line: int) -> list[Definition]:
    """Outermost first."""
    for block in ("body", "orelse", "handlers", "finalbody"):
        for child in getattr(scope, block, ()):
            if child.lineno <= line <= child.end_lineno:
                return [child, *enclosing(child, line)] if isinstance(child, Definition) else enclosing(child, line)
    return []


def entry_for(path: str, *nesting: Definition, bare: bool = False) -> Entry:
    last = nesting[-1]
    kind: Literal["class", "function"] = "class" if isinstance(last, ast.ClassDef) else "function"
    return Entry(
        "bare" if bare else kind, path, ".".join(one.name for one in nesting), (last.lineno, last.end_lineno or 0)
    )


def entries_at(tree: SourceTree, path: str, line: int) -> list[Entry]:
    """The runs that may get to a line, the one that knows most about it first."""
    nesting = enclosing(tree.parse(path), line)
    if not nesting:
        return [script(path)]
    entries, outer = [], nesting[0]
    if isinstance(outer, ast.ClassDef):
        methods = {one.name for one in definitions_in(outer)}
        own = nesting[1].name if nesting[1:] else "__init__"
        if own == "__init__" or not methods.isdisjoint(CALLED_AS_MODULE):
            entries.append(entry_for(path, outer))
        if own not in ("__init__", *CALLED_AS_MODULE) and isinstance(nesting[1], _Function):
            entries.append(entry_for(path, *nesting[:2]))
    else:
        entries.append(entry_for(path, outer))
    if len(nesting) > 1 and isinstance(nesting[-1], _Function):
        entries.append(entry_for(path, *nesting, bare=True))
    return entries or [entry_for(path, outer)]


def named_entry(entries: list[Entry]) -> Entry:
    """Of those for one line, the one whose name its callers use."""
    return ([entry for entry in entries if entry.kind != "bare"] or entries)[-1]
