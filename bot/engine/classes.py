"""Classes: their order of bases, and their members."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Final

from bot.engine.values import Choice, Class, Function, Lazy, Seq, Value

_INERT_BASES: Final = frozenset({"object", "ABC", "Generic", "Protocol", "NamedTuple", "Enum", "list", "dict"})


_CONTAINER_BASES: Final = {"OrderedDict": "dict", "defaultdict": "dict", "Dict": "dict", "UserDict": "dict"}


def linearise(cls: Class) -> list[Class]:
    if cls.mro is None:
        cls.mro = [cls]
        order: list[Class] = []
        lineage = {cls.name} if cls.module.is_summary else set()
        try:
            bases = cls.bases.force()
        except BaseException:
            cls.mro = None
            raise
        for base in bases.items if isinstance(bases, Seq) else ():
            if isinstance(base, Choice):
                base = base.options[0][1]
            if isinstance(base, Class):
                order += [parent for parent in linearise(base) if parent is not cls]
                lineage |= base.lineage
                cls.has_unseen_base |= base.has_unseen_base
            else:
                name = getattr(base, "name", "").rpartition(".")[2]
                name = _CONTAINER_BASES.get(name, name)
                lineage.add(name)
                cls.has_unseen_base |= name not in _INERT_BASES
        # Keeping each class's last occurrence agrees with C3 on the diamonds that occur in practice.
        cls.mro = [cls, *reversed(dict.fromkeys(reversed(order)))]
        cls.lineage = frozenset(lineage)
    return cls.mro


def class_member(cls: Class, name: Hashable, after: Class | None = None) -> Value | None:
    order = cls.mro or linearise(cls)
    if after is not None:
        order = order[order.index(after) + 1 :] if after in order else linearise(after)[1:]
    for base in order:
        if (value := base.members.get(name)) is not None:
            return value.force() if type(value) is Lazy else value
    return None


def own_method(cls: Class, name: str) -> Function | None:
    """The method, if the repository defines it."""
    member = class_member(cls, name)
    return member if isinstance(member, Function) and not member.module.is_summary else None
