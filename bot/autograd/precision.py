"""Floating dtypes. A tensor has the set of those that it may have; `a + b` takes the wider where `a += b` does not."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

Precision = frozenset[str]
DEFAULT: Final[Precision] = frozenset({"float32"})
OF_ARRAYS: Final[Precision] = frozenset({"float32", "float64"})  # NumPy computes in float64 unless told otherwise
ANY: Final[Precision] = frozenset({"float16", "bfloat16", "float32", "float64"})
_SPELLINGS: Final = {"half": "float16", "float": "float32", "double": "float64"}


def named(name: str | None) -> Precision | None:
    full = _SPELLINGS.get(name or "", name or "")
    return frozenset({full}) if full in ANY else None


def _wider(first: str, second: str) -> str:
    return first if first == second else "float64" if "float64" in (first, second) else "float32"


def promoted(operands: Iterable[Precision]) -> Precision:
    result: Precision | None = None
    for operand in operands:
        result = frozenset(_wider(one, other) for one in result or operand for other in operand) if result else operand
    return result or DEFAULT


def may_widen(target: Precision, operand: Precision) -> bool:
    return any(_wider(one, other) != one for one in target for other in operand)
