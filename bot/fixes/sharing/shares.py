"""What a value may share its memory with."""

from __future__ import annotations

from enum import Enum, auto
from typing import Final, NamedTuple


class Holder(NamedTuple):
    """Something other than a local variable that may have the tensor."""

    what: str  # goes on from "the tensor"
    path: str
    line: int
    is_sure: bool = False  # False: only code that we cannot see could tell


class Given(NamedTuple):
    """The caller's object, by the name of the parameter."""

    parameter: str


class Mark(Enum):
    CONTAINER = auto()  # the value is not the tensor, but has it as an item
    STALE = auto()  # the variable would miss the write that is asked about


# A string is a variable, or an attribute of `self`.
Token = str | Holder | Given | Mark
Share = frozenset[Token]
FRESH: Final[Share] = frozenset()
CONTAINER: Final[Share] = frozenset({Mark.CONTAINER})


def names_in(share: Share) -> frozenset[str]:
    return frozenset(token for token in share if isinstance(token, str))


def union(shares: list[Share]) -> Share:
    return FRESH.union(*shares)


class Aliases:
    """For each variable, all that it may share with at one point of a function. Between variables it is mutual."""

    def __init__(self, shares: dict[str, Share]) -> None:
        self.shares = shares

    def copy(self) -> Aliases:
        return Aliases(dict(self.shares))

    def joined(self, other: Aliases | None) -> Aliases:
        shares = dict(self.shares)
        for name, share in other.shares.items() if other else ():
            shares[name] = shares.get(name, FRESH) | share
        return Aliases(shares)

    def of(self, name: str) -> Share:
        return self.shares.get(name, FRESH) | {name}

    def bind(self, name: str, share: Share) -> None:
        for other in names_in(self.shares.get(name, FRESH)):
            self.shares[other] = self.shares[other] - {name}
        self.shares[name] = share = share - {name, Mark.STALE}
        self.add(share, name)

    def add(self, share: Share, token: Token) -> None:
        for name in names_in(share):
            self.shares[name] = self.shares.get(name, FRESH) | {token}


class Summary(NamedTuple):
    """What a function may do with its arguments, in terms of `Given`."""

    returns: Share
    items: list[Share] | None  # if it always returns a tuple of this length
    fields: dict[str, Share]  # the attributes that it has just set on the object that it returns
    keeps: dict[str, Holder]
    writes: frozenset[str]
    gives_pieces: bool = False  # it always returns what a tensor's `chunk`, `split` or `unbind` gives
