"""The JSON Schema of a `rule.yml`. Each part's `problem` is what an author is told about a value that does not fit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jsonschema import Draft202012Validator

from bot.model.kinds import Error, Kind, Strategy, Wording

Schema = dict[str, Any]


def _text(pattern: str = r"\S", problem: str = "must be text") -> Schema:
    return {"type": "string", "pattern": pattern, "problem": problem}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "minItems": 1, "items": item, "problem": "must be a list with at least one item"}


def _one_of(choices: Iterable[str]) -> Schema:
    return {"enum": [str(choice) for choice in choices]}


def _mapping(keys: dict[str, Schema], *required: str) -> Schema:
    return {
        "type": "object",
        "additionalProperties": False,
        "required": list(required),
        "properties": keys,
        "problem": f"must be a mapping, with keys from {', '.join(keys)}",
    }


_FLAG = {"type": "boolean", "problem": "must be true or false"}
_COUNT = {"type": "integer", "minimum": 0, "problem": "must be a whole number, 0 or more"}
_VERSION = _text(r"^\d{1,4}\.\d", 'must be a quoted version such as "1.10" (YAML reads a bare 1.10 as 1.1)')
_BOUNDS = _mapping({"min": _COUNT, "max": _COUNT})
_CONDITIONS: dict[str, Schema] = {
    "nodes": _list_of(_text()),
    "unnamed": _FLAG,
    "dtypes": _list_of(_text()),
    "ranks": _list_of(_COUNT),
    "expected": _BOUNDS,
    "writes": _BOUNDS,
    "saved_by_other": _FLAG,
    "wordings": _list_of(_one_of(Wording)),
}
_PATTERN = _mapping(_CONDITIONS | {"shared": _FLAG}) | {
    "allOf": [
        {
            "anyOf": [{"required": [key]} for key in _CONDITIONS],
            "problem": "has no condition, so it would fit every message",
        }
    ],
    "dependentSchemas": {
        "nodes": {"properties": {"unnamed": {"const": False, "problem": "cannot be true beside `nodes`"}}}
    },
}
_KEYS = {
    "id": _text(r"^[a-z0-9]+(-[a-z0-9]+)*$", "must be the folder's name, in lower case with hyphens"),
    "title": _text(),
    "kind": _one_of(Kind),
    "torch": _mapping({"since": _VERSION, "before": _VERSION}),
    "signature": _list_of(_PATTERN),
    "when": _mapping({"savers": _list_of(_text()), "writers": _list_of(_text()), "signature": _FLAG}),
    "strategies": _list_of(_one_of(Strategy)),
    "references": _list_of(_text(r"^https://[^\s<>]+$", "must be an https URL")),
    "roles": _mapping({"line": _text(), "origin": _text()}, "line", "origin"),
}
_RULE = _mapping(_KEYS, "id", "title", "kind", "signature") | {
    "if": {"properties": {"kind": _one_of(kind for kind in Kind if kind.error is Error.OVERWRITTEN_SAVE)}},
    "then": {"required": ["strategies"]},
    "else": {"required": ["roles"]},
}


def first_problem(data: object) -> str | None:
    """Such as "signature[0].ranks: must be a list with at least one item"."""
    error = next(Draft202012Validator(_RULE).iter_errors(data), None)
    if error is None:
        return None
    place, value, schema = error.json_path, error.instance, error.schema
    if error.validator == "required":
        place += "." + next(key for key in schema["required"] if key not in value)
        problem = "is required"
    elif error.validator == "additionalProperties":
        place += "." + next(str(key) for key in value if key not in schema["properties"])
        problem = f"unknown key; the keys are {', '.join(schema['properties'])}"
    elif error.validator == "enum":
        problem = f"{value!r} is not one of {', '.join(schema['enum'])}"
    else:
        problem = schema["problem"]
    return ": ".join(filter(None, (place.lstrip("$."), problem)))
