"""The trace: what the interpreter saw autograd record. Faults, fixes and replay only read it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from bot.autograd.precision import DEFAULT, Precision
from bot.autograd.shapes import Shape
from bot.engine.guards import Guard, Guards
from bot.engine.machine import Record
from bot.engine.sites import Call, Iteration, Site
from bot.engine.values import Foreign, Value
from bot.model.versions import Versions

Role = Literal["result", "parameter", "buffer", "argument", "unseen", "data"]
# "given" comes from the caller of the code that is run, "unseen" from code that could not be read.
Target = Literal["plain", "uncounted", "setup", "own", "state", "given", "unseen", "unmodelled"]
Form = Literal["augmented", "method", "item", "flag", "step", "broadcast"]


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    """Memory with one version counter, shared by views and aliases."""

    role: Role
    first_version: int | None = 0  # None: made by code that we did not see
    first_shape: Shape = (-1,)
    root: Tensor | None = None
    owner: str = ""  # for the weights of an unseen module: the name that it goes by
    has_grad: bool = False
    precision: Precision = DEFAULT  # if it is floating
    is_uncounted: bool = False  # it stands for `.data`, which has a version counter of its own
    saves: list[Save] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    last_tracked: Write | None = None
    inference: Site | None = None  # the `inference_mode` that it was made in
    data_of: Tensor | None = None  # whose `.data` it stands for

    @property
    def is_state(self) -> bool:
        return self.role in ("parameter", "buffer")


@dataclass(slots=True, eq=False, repr=False)
class Tensor(Foreign):
    storage: Storage
    node: Node | None
    requires_grad: Guard
    shape: Shape
    dtype: str | None
    site: Site
    order: int
    base: Tensor | None = None  # the tensor that it is a view of
    view_op: str | None = None
    contiguous: bool = True
    detached: bool = False
    is_item: bool = False  # picked from a constant table by one integer
    restriction: Restriction | None = None
    key: tuple[Value, ...] = ()  # for a view by basic indexing: the parts of the index


@dataclass(slots=True, eq=False, repr=False)
class Restriction:
    """Why autograd cannot follow a write to a view, or to the views taken of it."""

    maker: Literal["pieces", "function", "hook", "no_grad", "inference_mode"]
    site: Site  # the `chunk`, the `apply`, the hook's registration, or the view that was taken without gradients
    order: int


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
    maybe_saved: Guard = 0  # for code that we do not see: the assumption that it has saved what it gave us
    first_backward: Backward | None = None
    on_backward: Callable[[], object] | None = None  # runs the `backward` of a custom Function
    keeps_more: bool = False  # it saves a tensor that the program cannot name, such as dropout's mask
    freed_by: tuple[Backward, ...] = ()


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
    is_sure: bool = True  # False: what it changes may as well be a number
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
    unpacked_at: dict[Node, int] = field(default_factory=dict)  # for the nodes that follow a custom `backward`
    spoiled: list[tuple[Save, float, bool]] = field(default_factory=list)  # with the path's cost, and whether freed
    revisits: list[Node] = field(default_factory=list)  # the nodes that an earlier backward may have freed


@dataclass(slots=True, eq=False, repr=False)
class Attempt:
    """A write, with what torch looks at before it lets one through."""

    write: Write
    is_recording: bool
    in_inference: bool
    leaf: Tensor | None  # the leaf that the target is, or is a view of
    leaf_node: Node | None  # as they were then: `detach_()` or freezing may follow
    leaf_needs_grad: Guard
    target_needs_grad: bool
    sources: list[tuple[Guard, Node]]  # the nodes of what is written, where that needs a gradient
    part: Tensor  # the target, or the view of it that an item assignment fills


@dataclass(slots=True, eq=False, repr=False)
class Use:
    """Autograd is handed an inference tensor, or a restricted view whose memory has been written."""

    action: Literal["save", "require_grad", "read"]
    tensor: Tensor
    site: Site
    guard: Guard
    order: int


@dataclass(slots=True, eq=False, repr=False)
class Move:
    """A leaf is sent to a device. The run goes on with the leaf itself, though torch may make a copy."""

    guard: Guard
    order: int
    copies: bool  # False: only if that is another device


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
    record: Record
    writes: list[Write] = field(default_factory=list)
    backwards: list[Backward] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    forwards: list[Forward] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    spoiled: dict[Save, None] = field(default_factory=dict)  # saves whose storage was written later, in order
    attempts: list[Attempt] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    moves: dict[Node, list[Move]] = field(default_factory=dict)  # by the leaf's node
    has_parameters: bool = False
    uses_autocast: bool = False
    has_other_precision: bool = False  # until then there is nothing to promote
    newer_saves: list[tuple[Storage, int]] = field(default_factory=list)  # only current torch makes them, at that order
    steps: int = 0
    files: frozenset[str] = frozenset()  # those that were imported
    config_count: int = 0  # how many config files the run could have been given
    targets: dict[ast.AST, set[Target]] = field(default_factory=dict)  # what each writing node was applied to
    indexed: dict[ast.AST, set[str]] = field(default_factory=dict)  # whether a subscript gave a "view" or a "copy"
    unseen_calls: set[ast.AST] = field(default_factory=set)  # those that were handed a tensor
    exhausted: bool = False  # it ended early; the record's gaps say why
    pruned: bool = False  # a branch was left out because no default selects it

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
