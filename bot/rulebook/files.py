"""Reads the folders under `rules/`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from bot.model.kinds import Kind, Strategy, Wording
from bot.model.versions import parse_version
from bot.rulebook.rule import Conditions, Pattern, Roles, Rule, TorchRange, short_node

SECTIONS = ("Cause", "Change", "Why now")


class RuleError(ValueError):
    """A rule's files are wrong. The message names the file, and the key where there is one."""


def read_rules(root: Path, *, validate: bool = False) -> dict[str, Rule]:
    """The validator is slow to import. Without `validate`, it sees only a file that no rule can be made of."""
    if not root.is_dir():
        raise RuleError(f"{root}: the rules folder is missing")
    folders = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith((".", "_")))
    rules = [_read_rule(folder, validate) for folder in folders]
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


def _read_rule(folder: Path, validate: bool) -> Rule:
    import yaml

    path = folder / "rule.yml"
    try:
        data = yaml.load(_read_text(path), Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise RuleError(f"{path}: is not valid YAML: {error}") from error
    if validate:
        _validate(path, data)
    try:
        rule = _rule(folder, **data)
        problem = _contradiction(rule)
    except (TypeError, ValueError, AttributeError):
        _validate(path, data)
        raise
    if problem:
        raise RuleError(f"{path}: {problem}")
    read_sections(folder / "explain.md")
    for example in (folder / "broken.py", folder / "fixed.py"):
        if not example.is_file():
            raise RuleError(f"{example}: is missing")
    return rule


def _validate(path: Path, data: object) -> None:
    from bot.rulebook.schema import first_problem

    if problem := first_problem(data):
        raise RuleError(f"{path}: {problem}")


def _contradiction(rule: Rule) -> str | None:
    """What a JSON Schema cannot say, as it compares no two values."""
    if rule.id != rule.folder.name:
        return "id: must be the folder's name"
    if rule.torch.since and rule.torch.before and rule.torch.since >= rule.torch.before:
        return "torch.before: must be later than `since`"
    for index, pattern in enumerate(rule.signature):
        for key, bounds in (("expected", pattern.expected), ("writes", pattern.writes)):
            if bounds and bounds[1] is not None and bounds[1] < bounds[0]:
                return f"signature[{index}].{key}.max: must not be less than `min`"
    return None


def _rule(folder: Path, /, **keys: Any) -> Rule:
    values: dict[str, Any] = _frozen(keys) | {
        "kind": Kind(keys.get("kind", "")),
        "signature": tuple(map(_pattern, keys.get("signature", ()))),
        "torch": TorchRange(**{key: parse_version(text) for key, text in keys.get("torch", {}).items()}),
        "strategies": tuple(map(Strategy, keys.get("strategies", ()))),
        "references": tuple(keys.get("references", ())),
        "when": Conditions(**_frozen(keys.get("when", {}))),
        "roles": Roles(**keys["roles"]) if "roles" in keys else None,
    }
    return Rule(folder=folder, **values)


def _pattern(keys: dict[str, Any]) -> Pattern:
    values = _frozen(keys)
    for key, read in (("nodes", short_node), ("wordings", Wording)):
        if key in keys:
            values[key] = tuple(map(read, keys[key]))
    for key in {"expected", "writes"} & keys.keys():
        values[key] = (keys[key].get("min", 0), keys[key].get("max"))
    return Pattern(**values)


def _frozen(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in keys.items()}
