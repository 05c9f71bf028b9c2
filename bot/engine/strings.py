"""Strings, which matter because programs choose classes, attributes and files by name."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Final

from bot import limits
from bot.engine.machine import Machine
from bot.engine.values import Args, Const, Keywords, Native, Seq, Slice, Unknown, Value, number

_PURE_METHODS: Final = frozenset(
    [
        "lower",
        "upper",
        "title",
        "capitalize",
        "strip",
        "lstrip",
        "rstrip",
        "split",
        "rsplit",
        "startswith",
        "endswith",
        "find",
        "rfind",
        "count",
        "isdigit",
        "partition",
        "rpartition",
        "removeprefix",
        "removesuffix",
        "replace",
    ]
)
_FIELD: Final = re.compile(r"\{(\w*)(:[^{}]*)?\}")
_CONVERSION: Final = re.compile(r"%([\d.]*)[a-z]")


def derived(value: Any, sources: Sequence[Value]) -> Value:
    """A result that is as doubtful as the constants that it was computed from."""
    if isinstance(value, list | tuple):
        return Seq([derived(item, sources) for item in value], "list" if isinstance(value, list) else "tuple")
    if isinstance(value, str) and len(value) > limits.STRING_LENGTH:
        return number()
    doubts = [source.doubt for source in sources if isinstance(source, Const) and source.doubt]
    return Const(value, min(doubts, default=0.0))


def concatenate(vm: Machine, parts: Sequence[Value]) -> Value:
    parts = [vm.likeliest(part) for part in parts]
    if all(isinstance(part, Const) for part in parts):
        return derived("".join(str(part.value) for part in parts if isinstance(part, Const)), parts)
    pieces = (glob.escape(str(p.value)) if isinstance(p, Const) else getattr(p, "pattern", None) or "*" for p in parts)
    pattern = re.sub(r"\*+", "*", "".join(pieces))
    return Unknown(plain=True, pattern=pattern if len(pattern) < 200 and pattern.count("*") < 5 else None)


def interpolate(vm: Machine, template: str, operand: Value) -> Value:
    """`template % operand`"""
    values = iter(operand.items if isinstance(operand, Seq) else [operand])
    pieces = _CONVERSION.split(template)
    parts: list[Value] = [Const(pieces[0])]
    for width, text in zip(pieces[1::2], pieces[2::2], strict=True):
        value = next(values, number())
        parts += [number() if width else value, Const(text)]
    return concatenate(vm, parts)


def _format(template: str, vm: Machine, args: Args, keywords: Keywords) -> Value:
    pieces = _FIELD.split(template)
    parts: list[Value] = [Const(pieces[0])]
    for position, (field, spec, text) in enumerate(zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)):
        index = int(field[:3]) if field.isdecimal() else position
        value = keywords.get(field) or (args[index] if index < len(args) else number())
        parts += [number() if spec not in (None, ":d", ":s") else value, Const(text)]
    return concatenate(vm, parts)


def _join(separator: Const, vm: Machine, args: Args, keywords: Keywords) -> Value:
    if not args or not isinstance(args[0], Seq) or not args[0].exact:
        return number()
    return concatenate(vm, [part for item in args[0].items for part in (separator, item)][1:])


def _pure(text: Const, name: str, vm: Machine, args: Args, keywords: Keywords) -> Value:
    if keywords or not all(isinstance(arg, Const) for arg in args):
        return number()
    plain = [arg.value for arg in args if isinstance(arg, Const)]
    try:
        result = derived(getattr(text.value, name)(*plain), [text, *args])
        if isinstance(result, Const):
            result.others = tuple(getattr(other, name)(*plain) for other in text.others if isinstance(other, str))
    except (TypeError, ValueError):
        return number()
    return result


def method(text: Const, name: str) -> Value | None:
    if not isinstance(text.value, str) or len(text.value) > limits.STRING_LENGTH:
        return None
    if name == "format":
        return Native(partial(_format, text.value))
    if name == "join":
        return Native(partial(_join, text))
    return Native(partial(_pure, text, name)) if name in _PURE_METHODS else None


def get_item(text: Const, key: Value) -> Value:
    parts = (key.start, key.stop, key.step) if isinstance(key, Slice) else (key,)
    plain = [part.value for part in parts if isinstance(part, Const)]
    if not isinstance(text.value, str) or len(plain) < len(parts):
        return Unknown()
    try:
        return derived(text.value[slice(*plain) if isinstance(key, Slice) else plain[0]], [text])
    except (TypeError, ValueError, IndexError):
        return number()
