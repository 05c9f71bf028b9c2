"""Places in a run: a node, with the calls and loop iterations that led to it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import NamedTuple

Located = ast.expr | ast.stmt


@dataclass(slots=True, eq=False, repr=False)
class Loop:
    """One execution of a loop."""

    node: Located
    approximate: bool  # the real loop has more iterations than were run


class Iteration(NamedTuple):
    loop: Loop
    number: int


@dataclass(slots=True, eq=False, repr=False)
class Call:
    """One activation of a function, or a module's top level."""

    path: str
    function: str
    definition: ast.AST
    caller: Site | None


@dataclass(slots=True, eq=False, repr=False)
class Site:
    """A place in the repository, with the calls and loop iterations that led there."""

    call: Call
    node: Located
    statement: ast.stmt
    loops: tuple[Iteration, ...]

    @property
    def path(self) -> str:
        return self.call.path

    @property
    def line(self) -> int:
        return self.node.lineno

    @property
    def key(self) -> tuple[str, int]:
        return self.call.path, self.node.lineno

    def stack(self) -> list[Site]:
        """Outermost call first, this site last."""
        sites = [self]
        while (caller := sites[-1].call.caller) is not None:
            sites.append(caller)
        return sites[::-1]

    def iterates_after(self, earlier: Site) -> Loop | None:
        """The loop in which this site is at a later iteration than `earlier`."""
        for mine, theirs in zip(self.loops, earlier.loops, strict=False):
            if mine != theirs:
                return mine.loop if mine.loop is theirs.loop else None
        return None


def covers(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", 0) <= line <= (getattr(node, "end_lineno", 0) or 0))
