"""The abstract values that stand for a program's objects.

They compare and hash by identity, and have no repr because they form graphs.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Final

from bot.engine.guards import ALWAYS, Guard
from bot.engine.sites import Site


class Value:
    __slots__ = ()


Args = list[Value]
Keywords = dict[str, Value]
Members = dict[Hashable, Value]
# Keywords that no program can spell: the call spreads a sequence or mapping that we know only in part.
MORE_ARGUMENTS: Final = "*"
MORE_KEYWORDS: Final = "**"


@dataclass(slots=True, eq=False, repr=False)
class Const(Value):
    value: Any
    doubt: float = 0.0  # what it costs to assume another value; 0 for a literal
    others: tuple[Any, ...] = ()  # values that other shipped configs give it
    site: Site | None = None  # for a literal True, whose place matters if it ends up as a flag


NONE: Final = Const(None)
TRUE: Final = Const(True)
FALSE: Final = Const(False)


class Foreign(Value):
    """A value of the plug-in's own kind, which only its hooks can look into."""

    __slots__ = ()


@dataclass(slots=True, eq=False, repr=False)
class Unknown(Value):
    """Anything. It becomes a foreign value, a model or a container according to how it is used."""

    name: str = ""
    plain: bool = False  # a number, string or array: never foreign
    is_named: bool = False  # `name` is the variable that it was first stored in
    source: Any = None  # the plug-in's mark that it may hold foreign values; members inherit it
    parent: Unknown | None = None
    is_given: bool = False  # it comes from the caller of the code that is run, and not from code that we cannot read
    members: Members | None = None
    foreign: Any = None  # the foreign value that stands for it, once it has been used as one
    is_foreign: bool = False  # that use left no doubt
    describes: Any = None  # the foreign value whose sizes it holds
    pattern: str | None = None  # for a string with known parts: a glob
    guesses: int = 0  # the strings that it has been compared with


@dataclass(slots=True, eq=False, repr=False)
class Choice(Value):
    """One of several values. The guards exclude one another; where none holds, there is no value."""

    options: list[tuple[Guard, Value]]


@dataclass(slots=True, eq=False, repr=False)
class Maybe(Value):
    """An item of a sequence that is present only under a guard."""

    guard: Guard
    value: Value


@dataclass(slots=True, eq=False, repr=False)
class Seq(Value):
    items: list[Value]
    kind: str = "list"  # or "tuple", "set", "range", or "members" for the parts of a model
    exact: bool = True  # False: the items are samples of a longer sequence
    birth: Guard = ALWAYS
    depth: int = 0  # the loops that were open when it was made
    fields: tuple[str, ...] = ()  # of a named tuple
    span: range | None = None  # the whole of a short range whose items are samples


@dataclass(slots=True, eq=False, repr=False)
class Dict(Value):
    """A mapping. Keys are Python constants, or values by identity."""

    items: Members
    exact: bool = True  # False: it may have keys that we do not know
    birth: Guard = ALWAYS
    module: PyModule | None = None  # when it is a module's namespace
    factory: Value | None = None  # of a defaultdict
    is_global: bool = False  # made while a module was imported, as registries are


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    names: Members
    parent: Scope | None
    birth: Guard
    outer_names: dict[str, Scope] | None = None  # declared global or nonlocal


@dataclass(slots=True, eq=False, repr=False)
class PyModule(Value):
    path: str  # a file, or a folder for a namespace package
    scope: Scope
    is_summary: bool = False
    stars: list[str] = field(default_factory=list)  # paths; ":name" for a module outside the repository


@dataclass(slots=True, eq=False, repr=False)
class Lazy(Value):
    """An import or definition that is carried out when its name is first read."""

    load: Callable[[], Value]
    value: Value | None = None

    def force(self) -> Value:
        if self.value is None:
            self.value = Unknown()  # what a circular import sees
            try:
                self.value = self.load()
            except BaseException:
                self.value = None
                raise
        return self.value


@dataclass(slots=True, eq=False, repr=False)
class External(Value):
    """Something imported from outside the repository, known by its dotted name."""

    name: str


@dataclass(slots=True, eq=False, repr=False)
class Function(Value):
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    name: str
    closure: Scope
    module: PyModule
    owner: Class | None = None
    class_scope: Scope | None = None  # where a method's defaults are evaluated
    binding: str = "method"  # or "static", "class", "property"
    recording: bool | None = None  # what a decorator sets the machine's switch to, for the call
    region: Any = None  # the site of a decorator that makes the call a marked block
    running: int = 0  # its activations


@dataclass(slots=True, eq=False, repr=False)
class Native(Value):
    """A callable that the engine or its plug-in implements. `run` takes the machine, arguments and keywords."""

    run: Callable[[Any, Args, Keywords], Value]
    name: str = ""
    is_lazy: bool = False  # it takes a `Stream` as it is, where others are given its items


@dataclass(slots=True, eq=False, repr=False)
class Stream(Value):
    """A generator, or an iterator over one. Its code runs only as far as its items are asked for."""

    pull: Callable[[Stream], Value | None]  # the next item, perhaps a `Maybe`; None at the end
    exact: bool = True
    rest: Seq | None = None  # what was left when it was read to its end


@dataclass(slots=True, eq=False, repr=False)
class Bound(Value):
    """A method with its receiver, or a `functools.partial`."""

    function: Value
    args: Args
    keywords: Keywords | None = None


@dataclass(slots=True, eq=False, repr=False)
class Class(Value):
    name: str
    members: Members
    bases: Lazy
    module: PyModule
    node: ast.ClassDef
    is_dataclass: bool = False
    mro: list[Class] | None = None
    lineage: frozenset[str] = frozenset()  # names of the summarised and outside classes that it derives from
    has_unseen_base: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Instance(Value):
    cls: Class
    members: Members
    birth: Guard
    site: Site
    contents: Seq | Dict | None = None  # when its class derives from list or dict


@dataclass(slots=True, eq=False, repr=False)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(slots=True, eq=False, repr=False)
class Slice(Value):
    start: Value
    stop: Value
    step: Value


def constant(value: Value | None, default: Any = None) -> Any:
    """The Python value of a constant, else `default`."""
    return value.value if isinstance(value, Const) else default


def integer(value: Value | None) -> int | None:
    return value.value if isinstance(value, Const) and type(value.value) is int else None


def number() -> Unknown:
    return Unknown(plain=True)
