"""The trace: what the interpreter saw autograd record. Hazards, fixes and replay only read it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from bot.analysis.guards import Guard, Guards
from bot.model.versions import Versions

if TYPE_CHECKING:
    from bot.analysis.shapes import Shape
    from bot.analysis.values import Tensor, Value

Located = ast.expr | ast.stmt
Role = Literal["result", "parameter", "buffer", "argument", "data"]
Form = Literal["augmented", "method", "item", "flag", "step", "broadcast"]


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


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    """Memory with one version counter, shared by views and aliases."""

    role: Role
    first_version: int | None = 0  # None: made by code that we did not see
    first_shape: Shape = (-1,)
    root: Tensor | None = None
    owner: str = ""  # for the weights of an unseen module: its name
    has_grad: bool = False
    saves: list[Save] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    last_tracked: Write | None = None

    @property
    def is_state(self) -> bool:
        return self.role in ("parameter", "buffer")


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A node of the backward graph."""

    name: str | None  # as torch 1.10 to 2.12 prints it; None for a leaf, "?" when unknown
    parents: list[tuple[Guard, Node]]
    site: Site
    order: int
    leaf: Storage | None = None
    saves: list[Save] = field(default_factory=list)
    freed: Guard = 0
    first_backward: Backward | None = None


@dataclass(slots=True, eq=False, repr=False)
class Save:
    node: Node
    op: str  # key in the op table, "custom" for an autograd.Function, "unseen" for a guess
    operand: str  # or "result"
    tensor: Tensor
    shape: Shape  # as saved
    producer: str | None  # the tensor's grad_fn when it was saved
    guard: Guard
    versions: Versions
    order: int
    inner_view: str | None = None  # the op saved a view of its own making, such as linear's transposed weight
    needs_grad: frozenset[str] = frozenset()

    @property
    def site(self) -> Site:
        return self.node.site


@dataclass(slots=True, eq=False, repr=False)
class Write:
    op: str  # key in the op table, "step" or "broadcast"
    form: Form
    tensor: Tensor
    site: Site
    guard: Guard
    versions: Versions
    order: int
    bumps: tuple[int, int] = (1, 1)  # least and most that the version counter advances
    node: Node | None = None  # None when autograd does not track the write
    operands: tuple[Tensor, ...] = ()
    flag: Site | None = None  # the literal that made `inplace` true
    module: Value | None = None  # the in-place module, DDP wrapper or optimizer
    constructed: Site | None = None  # where that was constructed
    # Later reads that see this write through another name, container, view or caller. The name or attribute that
    # the writing statement itself goes through does not count, nor does the write's own result.
    observers: list[Site] = field(default_factory=list)

    @property
    def maker(self) -> Site:
        """Where the writing object was constructed, or the write itself if there is none."""
        return self.constructed or self.site


@dataclass(slots=True, eq=False, repr=False)
class Backward:
    site: Site
    roots: list[tuple[Guard, Node]]
    guard: Guard
    order: int
    retains: bool
    reaching: Guard = 1  # the path to the statement, before any choice of what is differentiated
    assumed: bool = False  # no backward() was seen: an entry point's outputs count as backpropagated
    meets_freed: bool = False  # it reaches buffers that an earlier backward freed, which is another error
    parameters: set[Storage] = field(default_factory=set)  # the leaves that receive a gradient
    spoiled: list[tuple[Save, float, bool]] = field(default_factory=list)  # with the path's cost, and whether freed


@dataclass(slots=True, eq=False, repr=False)
class Update:
    """An optimizer's `step()` or a `zero_grad()`."""

    action: Literal["step", "zero_grad"]
    owner: Value
    parameters: set[Storage]
    site: Site
    guard: Guard
    order: int


@dataclass(slots=True, eq=False, repr=False)
class Forward:
    """A call of a module from the repository's code. Nodes made in it have `order < node.order <= end`."""

    module: Value
    arguments: tuple[Value, ...]
    site: Site
    order: int
    end: int = 0
    result: Value | None = None


@dataclass(slots=True, eq=False, repr=False)
class Load:
    """A name or attribute that was read and held a tensor, a tuple or a choice of values."""

    order: int
    call: Call
    node: ast.expr
    statement: ast.stmt
    loops: tuple[Iteration, ...]
    value: Value


@dataclass(slots=True, eq=False, repr=False)
class Trace:
    guards: Guards
    versions: Versions
    writes: list[Write] = field(default_factory=list)
    backwards: list[Backward] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    forwards: list[Forward] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    spoiled: dict[Save, None] = field(default_factory=dict)  # saves whose storage was written later, in order
    uses_autocast: bool = False
    steps: int = 0
    exhausted: bool = False  # the step budget ran out
    pruned: bool = False  # a branch was left out because no default selects it
    failures: list[str] = field(default_factory=list)  # statements that the interpreter could not follow

    def steps_after(self, backward: Backward) -> bool:
        return any(update.action == "step" and update.order > backward.order for update in self.updates)


def ancestors(roots: list[tuple[Guard, Node]]) -> Iterator[Node]:
    """Every node that the roots depend on, whatever the guards."""
    pending = [node for _, node in roots]
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        for _, parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                pending.append(parent)
