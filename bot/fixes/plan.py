"""What a strategy is given, and what it proposes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from bot.autograd.events import Load, Storage, Tensor, Trace, Write
from bot.autograd.ops import lookup
from bot.engine.sites import Site
from bot.engine.values import Choice, Maybe, Seq, Unknown, Value
from bot.fixes.editor import Editor
from bot.fixes.edits import Edit
from bot.model.kinds import Strategy
from bot.model.versions import Version
from bot.source import SourceTree


class Plan(NamedTuple):
    strategy: Strategy
    edits: list[Edit]
    summary: str
    caveats: tuple[str, ...] = ()
    is_last_resort: bool = False  # sound as far as this run shows, but any other plan is better
    diverts: tuple[Write, ...] = ()  # given only if keeping these from the old memory is all that the edit changes
    cloned: tuple[tuple[Site, ast.expr], ...] = ()  # the operands that get `.clone()`, if that is all that it does


@dataclass
class Revision:
    """One revision of the source, and the trace of the reported run through it."""

    tree: SourceTree
    trace: Trace
    torch: Version
    torch_is_stated: bool
    # Runs the class or function that has both the save and the write, and these lines too.
    with_options_open: Callable[[tuple[tuple[str, int], ...]], Trace]
    program: Any = None  # what `sharing` has learnt of it so far
    _editors: dict[str, Editor] = field(default_factory=dict)

    def editor(self, place: Site | Load) -> Editor:
        return self.editor_of(place.call.path)

    def editor_of(self, path: str) -> Editor:
        if path not in self._editors:
            self._editors[path] = Editor(self.tree, path)
        return self._editors[path]

    def repeats_of(self, write: Write) -> list[Write]:
        """Every write by the same piece of code: an edit changes them all."""
        return [other for other in self.trace.writes if other.site.node is write.site.node]

    def can_divert(self, writes: Sequence[Write]) -> bool:
        """Whether their out-of-place forms save no operand, so that using those cannot make a new fault."""
        names = {write.op.replace("_.", ".").removesuffix("_") for write in writes}
        ops = [lookup(name, self.torch, device) for name in names for device in ("cpu", "cuda")]
        is_tracked = all(write.node is not None for write in writes)
        return is_tracked and all(op is not None and op.saves.keys() <= {"result"} for op in ops)

    def place(self, path: str, line: int) -> str:
        return f"`{path}:{self.tree.file_line(path, line)}`"

    @cached_property
    def _loads(self) -> dict[Storage, list[Load]]:
        index: dict[Storage, list[Load]] = {}
        for load in self.trace.loads:
            for storage in {tensor.storage for tensor in tensors_of(load.value)}:
                index.setdefault(storage, []).append(load)
        return index

    def loads_of(self, storage: Storage) -> list[Load]:
        """The reads of variables that held this memory, directly or as an item."""
        return self._loads.get(storage, [])


def site_of(load: Load) -> Site:
    return Site(load.call, load.node, load.statement, load.loops)


def options_of(value: Value) -> list[Value]:
    return [option for _, option in value.options] if isinstance(value, Choice) else [value]


def as_tensor(value: Value | None) -> Tensor | None:
    tensor = value.foreign if isinstance(value, Unknown) else value
    return tensor if isinstance(tensor, Tensor) else None


def items_of(sequence: Seq) -> list[Value]:
    return [item.value if isinstance(item, Maybe) else item for item in sequence.items]


def tensors_of(value: Value, depth: int = 2) -> Iterator[Tensor]:
    for option in options_of(value):
        if tensor := as_tensor(option):
            yield tensor
        elif isinstance(option, Seq) and depth:
            for item in items_of(option):
                yield from tensors_of(item, depth - 1)


def is_tensor(value: Value) -> bool:
    """Whatever the path. An unknown counts only once it has been used as nothing else can be."""
    return all(as_tensor(option) and getattr(option, "is_foreign", True) for option in options_of(value))


def is_part_of(site: Site, place: Site | Load) -> bool:
    """Whether the site runs during this very execution of the place's statement."""
    return any(
        outer.call is place.call
        and outer.statement is place.statement
        and all(mine == theirs for mine, theirs in zip(outer.loops, place.loops, strict=False))
        for outer in site.stack()
    )
