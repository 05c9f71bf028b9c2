"""The state of the walk through one function, and the question that it may be walked for."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from bot.fixes.sharing.knowledge import Knowledge, Scope
from bot.fixes.sharing.shares import Aliases, Given, Holder, Mark, Share, Summary, names_in, union


class Question(NamedTuple):
    """Who would notice if the memory that is written here were swapped for new memory? One trigger is set."""

    after: ast.AST | None = None  # this node has run, for the value of `operand`
    operand: ast.expr | None = None
    follows: str | None = None  # the variable that goes on to name the new memory
    made_at: frozenset[ast.AST] = frozenset()  # a layer from one of these constructor calls is given it
    parameter: tuple[ast.AST, str] | None = None  # this function is given it
    spared: frozenset[object] = frozenset()  # objects whose layer is switched off, and so writes nothing
    copied: ast.expr | None = None  # instead, this expression's value is followed as the argument `COPY`
    reshapes: bool = False  # even its sizes change


COPY = Given("<copy>")


class Tracker(ABC):
    def __init__(self, knowledge: Knowledge, scope: Scope, question: Question) -> None:
        self.knowledge, self.scope, self.question = knowledge, scope, question
        self.aliases = Aliases({})
        self.pending: list[Share] = []  # evaluated, and waiting for the rest of their expression
        self.tensors: set[ast.AST] = set()  # calls that are known to give a tensor, or a tuple of new ones
        self.pieces: set[ast.AST] = set()  # calls that cut a tensor into pieces
        self.items: dict[ast.AST, list[Share]] = {}  # of calls that give a tuple
        self.fields: dict[ast.AST, dict[str, Share]] = {}  # of calls that give an object
        self.receivers: set[ast.AST] = set()  # names that are only read for one of their attributes
        self.keeps: dict[str, Holder] = {}
        self.writes: set[str] = set()
        self.changes: set[ast.AST] = set()  # nodes that may write memory which has a name
        # The answer.
        self.asked_at: set[ast.AST] = set()
        self.holders: dict[Holder, None] = {}
        self.borrowed: set[str] = set()

    @abstractmethod
    def evaluate(self, node: ast.expr, /) -> Share: ...

    @abstractmethod
    def is_tensor(self, node: ast.expr, /) -> bool: ...

    @abstractmethod
    def is_builtin(self, name: str, /) -> bool: ...

    @abstractmethod
    def summary_of(self, scope: Scope, /) -> Summary | None:
        """None for a generator, a recursive call, or where the limit is reached."""

    def each(self, nodes: Iterable[ast.expr]) -> list[Share]:
        depth = len(self.pending)
        for node in nodes:
            share = self.evaluate(node)
            self.pending.append(share)
        shares, self.pending[depth:] = self.pending[depth:], []
        return shares

    def holder(self, what: str, node: ast.AST, is_sure: bool = False) -> Holder:
        is_library = self.scope.path.startswith(":")
        return Holder(what, self.scope.path, 0 if is_library else getattr(node, "lineno", 0), is_sure)

    def escape(self, share: Share, holder: Holder) -> Share:
        self.aliases.add(share, holder)
        for token in share:
            if isinstance(token, Given):
                self.keeps.setdefault(token.parameter, holder)
        return share | {holder}

    def write(self, share: Share, node: ast.AST) -> None:
        self.writes.update(token.parameter for token in share if isinstance(token, Given))
        self.changes.update([node] if share else ())

    def expose(self, variable: str | None, node: ast.AST) -> None:
        """Other code gets the object, and can take what its attributes hold."""
        attributes = [name for name in self.aliases.shares if "." in name and variable in (None, name.split(".")[0])]
        for name in attributes:
            self.escape(self.aliases.of(name), self.holder(f"is in `{name}`, which other code can read,", node))

    def ask(self, share: Share, node: ast.AST, beside: Iterable[Share] = ()) -> None:
        """From here on, whatever else has this memory is out of date. `beside` are the call's other arguments."""
        self.asked_at.add(node)
        others = share - {self.question.follows}
        holders = [token for token in share if isinstance(token, Holder)]
        if Mark.CONTAINER in share:
            holders.append(self.holder("may be a list", node))
        if any("." in name for name in names_in(others)):
            holders.append(self.holder("is in an attribute", node))
        self.holders.update(dict.fromkeys(holders))
        if holders:
            return  # there is no proof, and what passed through unseen code only seems to share with everything
        self.borrowed.update(token.parameter for token in share if isinstance(token, Given))
        if names_in(share) & names_in(union([*self.pending, *beside])):
            self.holders[self.holder("is used a second time", node, is_sure=True)] = None
        self.aliases.add(others, Mark.STALE)
