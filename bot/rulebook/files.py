"""Reads and validates the folders under `rules/`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from bot.model.kinds import Error, Kind, Strategy, Wording
from bot.model.versions import Version, parse_version
from bot.rulebook.rule import Conditions, Pattern, Roles, Rule, TorchRange, short_node

T = TypeVar("T")
Reader = Callable[[Any], Any]

SECTIONS = ("Cause", "Change", "Why now")


class RuleError(ValueError):
    """A rule's files are wrong. The message names the file, and the key where there is one."""


class _BadValueError(Exception):
    def __init__(self, problem: str, key: str = "") -> None:
        self.problem, self.key = problem, key


def read_rules(root: Path) -> dict[str, Rule]:
    if not root.is_dir():
        raise RuleError(f"{root}: the rules folder is missing")
    folders = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith((".", "_")))
    rules = [_read_rule(folder) for folder in folders]
    for kind in Kind:
        general = [rule for rule in rules if rule.kind is kind and not rule.when.count]
        if not general:
            raise RuleError(f"{root}: kind: no rule without `when` covers {kind}")
        if len(general) > 1:
            names = " and ".join(rule.id for rule in general)
            raise RuleError(f"{general[-1].folder / 'rule.yml'}: when: {names} cover all of {kind}; narrow the new one")
    kinds = list(Kind)
    return {rule.id: rule for rule in sorted(rules, key=lambda rule: (kinds.index(rule.kind), rule.when.count))}


def read_sections(path: Path) -> list[str]:
    """The templates under an explanation's three headings."""
    preamble, *parts = re.split(r"^## +(.*?) *$", _read_text(path), flags=re.MULTILINE)
    if preamble.strip() or tuple(parts[::2]) != SECTIONS:
        raise RuleError(f"{path}: must consist of the sections {', '.join(f'`## {name}`' for name in SECTIONS)}")
    for heading, body in zip(SECTIONS, parts[1::2], strict=True):
        if not body.strip():
            raise RuleError(f"{path}: {heading}: is empty")
    return parts[1::2]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise RuleError(f"{path}: is missing") from None
    except (OSError, UnicodeDecodeError) as error:
        raise RuleError(f"{path}: cannot be read: {error}") from error


def _read_rule(folder: Path) -> Rule:
    import yaml

    path = folder / "rule.yml"
    try:
        data = yaml.load(_read_text(path), Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        values = _mapping(data, _RULE, required=("id", "title", "kind", "signature"))
        needed = "strategies" if values["kind"].error is Error.OVERWRITTEN_SAVE else "roles"
        if needed not in values:
            raise _BadValueError("is required", needed)
    except yaml.YAMLError as error:
        raise RuleError(f"{path}: is not valid YAML: {error}") from error
    except _BadValueError as error:
        raise RuleError(": ".join(filter(None, (str(path), error.key.lstrip("."), error.problem)))) from None
    if values["id"] != folder.name or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", folder.name):
        raise RuleError(f"{path}: id: must be the folder's name, in lower case with hyphens")
    read_sections(folder / "explain.md")
    for example in (folder / "broken.py", folder / "fixed.py"):
        if not example.is_file():
            raise RuleError(f"{example}: is missing")
    defaults: dict[str, Any] = {"torch": TorchRange(), "references": (), "strategies": (), "when": Conditions()}
    return Rule(folder=folder, **(defaults | values))


def _under(key: str, read: Callable[[Any], T], value: Any) -> T:
    try:
        return read(value)
    except _BadValueError as error:
        raise _BadValueError(error.problem, key + error.key) from None


def _mapping(value: Any, readers: dict[str, Reader], required: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _BadValueError(f"must be a mapping, with keys from {', '.join(readers)}")
    for key in value:
        if key not in readers:
            raise _BadValueError(f"unknown key; the keys are {', '.join(readers)}", f".{key}")
    for key in required:
        if key not in value:
            raise _BadValueError("is required", f".{key}")
    return {key: _under(f".{key}", readers[key], item) for key, item in value.items()}


def _list_of(read: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    def read_list(value: Any) -> tuple[T, ...]:
        if not isinstance(value, list) or not value:
            raise _BadValueError("must be a list with at least one item")
        return tuple(_under(f"[{index}]", read, item) for index, item in enumerate(value))

    return read_list


def _one_of(choices: type[StrEnum]) -> Reader:
    def read_choice(value: Any) -> StrEnum:
        try:
            return choices(value)
        except ValueError:
            raise _BadValueError(f"{value!r} is not one of {', '.join(choices)}") from None

    return read_choice


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _BadValueError("must be text")
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _BadValueError("must be true or false")
    return value


def _count(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise _BadValueError("must be a whole number, 0 or more")
    return value


def _url(value: Any) -> str:
    if not re.fullmatch(r"https://[^\s<>]+", _text(value)):
        raise _BadValueError("must be an https URL")
    return str(value)


def _version(value: Any) -> Version:
    version = parse_version(value) if isinstance(value, str) else None
    if version is None:
        raise _BadValueError('must be a quoted version such as "1.10" (YAML reads a bare 1.10 as 1.1)')
    return version


def _torch_range(value: Any) -> TorchRange:
    versions = TorchRange(**_mapping(value, {"since": _version, "before": _version}))
    if versions.since and versions.before and versions.since >= versions.before:
        raise _BadValueError("must be later than `since`", ".before")
    return versions


def _bounds(value: Any) -> tuple[int, int | None]:
    limits = _mapping(value, {"min": _count, "max": _count})
    low, high = limits.get("min", 0), limits.get("max")
    if high is not None and high < low:
        raise _BadValueError("must not be less than `min`", ".max")
    return low, high


def _pattern(value: Any) -> Pattern:
    pattern = Pattern(**_mapping(value, _PATTERN))
    if not pattern.conditions:
        raise _BadValueError("has no condition, so it would fit every message")
    if pattern.nodes and pattern.unnamed:
        raise _BadValueError("cannot be true beside `nodes`", ".unnamed")
    return pattern


_PATTERN: dict[str, Reader] = {
    "nodes": _list_of(lambda value: short_node(_text(value))),
    "unnamed": _flag,
    "dtypes": _list_of(_text),
    "ranks": _list_of(_count),
    "expected": _bounds,
    "writes": _bounds,
    "saved_by_other": _flag,
    "wordings": _list_of(_one_of(Wording)),
    "shared": _flag,
}
_WHEN: dict[str, Reader] = {"savers": _list_of(_text), "writers": _list_of(_text), "signature": _flag}
_RULE: dict[str, Reader] = {
    "id": _text,
    "title": _text,
    "kind": _one_of(Kind),
    "torch": _torch_range,
    "signature": _list_of(_pattern),
    "when": lambda value: Conditions(**_mapping(value, _WHEN)),
    "strategies": _list_of(_one_of(Strategy)),
    "references": _list_of(_url),
    "roles": lambda value: Roles(**_mapping(value, {"line": _text, "origin": _text}, required=("line", "origin"))),
}
