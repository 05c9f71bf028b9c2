"""Command-line options: the declared defaults, overridden by the reporter's command."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from bot.autograd.libraries import shell
from bot.autograd.recorder import Recorder, native
from bot.engine import containers, costs
from bot.engine.values import NONE, Args, Const, Dict, Keywords, Seq, Unknown, Value, constant


def _typed(text: str, kind: str, default: Any) -> Any:
    if text.lower() in ("true", "false") and kind != "str":
        return text.lower() == "true"
    for convert in () if kind == "str" or (not kind and isinstance(default, str)) else (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def given_words(vm: Recorder, flags: list[str]) -> list[str] | None:
    """What follows one of the flags on the command line."""
    words = [part for word in vm.command for part in (word.split("=", 1) if word.startswith("-") else [word])]
    for position, word in enumerate(words):
        if word in flags:
            rest = words[position + 1 :]
            return rest[: next((at for at, part in enumerate(rest) if part.startswith("--")), len(rest))]
    return None


def _option(vm: Recorder, name: str, flags: list[str], keywords: Keywords) -> Value:
    action, kind = constant(keywords.get("action")), getattr(keywords.get("type"), "name", "")
    switch = {"store_true": True, "store_false": False}.get(action)
    default = vm.likeliest(keywords.get("default") or (NONE if switch is None else Const(not switch)))
    given = given_words(vm, flags)
    if given is not None and switch is not None:
        return Const(switch)
    if given and "$" not in given[0]:
        values: list[Value] = [Const(_typed(word, kind, constant(default))) for word in given]
        return Seq(values) if "nargs" in keywords and constant(keywords["nargs"]) != "?" else values[0]
    is_required = constant(keywords.get("required")) or not (flags and flags[0].startswith("-"))
    if (is_required and "default" not in keywords) or (constant(default, 0) in (None, "") and kind in ("str", "")):
        return Unknown(name, plain=True, is_named=True)
    if not isinstance(default, Const):
        return default
    shipped = [word for flag in flags for word in shell.shipped_options(vm.codebase.tree).get(flag, ())]
    others = tuple(_typed(word, kind, default.value) if switch is None else switch for word in shipped)
    return Const(default.value, costs.OVERRIDE, others)


@native("intrinsic.add_option")
def _add_option(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    options, flags = args[0], [flag for arg in args[1:] if isinstance(flag := constant(arg), str)]
    longest = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
    name = constant(keywords.get("dest")) or longest.lstrip("-").replace("-", "_")
    vm.idle_since = None
    if isinstance(options, Dict):
        if name:
            options.items[name] = vm.as_stated(name, _option(vm, name, flags, keywords))
        else:
            options.exact = False
    return NONE


@native("intrinsic.apply_overrides")
def _apply_overrides(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """`MODEL.NAME value` and `model.name=value` on the command line."""
    words = [part for word in vm.command[1:] for part in word.split("=", 1)]
    for key, text in pairwise(words):
        *sections, last = key.split(".")
        holder = containers.as_mapping(args[0])
        for section in sections:
            holder = holder and containers.as_mapping(holder.items.get(section, NONE))
        if holder is not None and isinstance(old := holder.items.get(last), Const) and "$" not in text:
            holder.items[last] = Const(_typed(text, "", old.value))
    return args[0]
