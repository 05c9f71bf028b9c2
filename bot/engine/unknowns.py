"""The members and items of values that we know nothing about."""

from __future__ import annotations

from collections.abc import Hashable

from bot.engine.values import Seq, Unknown, Value


def child(unknown: Unknown, key: Hashable) -> Value:
    if unknown.members is None:
        unknown.members = {}
    member = unknown.members.get(key)
    if member is None:
        name = key if isinstance(key, str) else unknown.name
        member = Unknown(name, unknown.plain, isinstance(key, str), unknown.source, unknown, unknown.is_given)
        unknown.members[key] = member
    return member


def set_member(unknown: Unknown, key: Hashable, value: Value) -> None:
    unknown.members = unknown.members or {}
    unknown.members[key] = value


def another(sample: Value | None) -> Value:
    """One more item of a sequence that we know by samples."""
    if isinstance(sample, Unknown):
        return Unknown(sample.name, sample.plain, source=sample.source, is_given=sample.is_given)
    return sample or Unknown()


def sequence(plain: bool = False, kind: str = "list", is_given: bool = False) -> Seq:
    return Seq([Unknown(plain=plain, is_given=is_given) for _ in range(2)], kind, exact=False)
