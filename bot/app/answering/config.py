"""A repository's `.github/inplace-doctor.yml`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bot.model.diagnosis import Verdict
from bot.model.kinds import ALL_ERRORS, Error

if TYPE_CHECKING:
    from yaml import Node

CONFIG_PATH = ".github/inplace-doctor.yml"
MAX_CONFIG_BYTES = 64 * 1024

_CHOICES = {"pull_requests": ("never", "on-command", "auto"), "comment": ("always", "located", "on-command")}
_LISTS = {"exclude": (1000, 500), "labels": (20, 50), "errors": (50, 100)}  # most items, and their most characters
_ISSUE_LABELS = (5, 50)  # for each verdict
_VERDICTS = [verdict.value for verdict in Verdict if verdict is not Verdict.NOT_DETECTED]
_YAML_HINTS = {  # by what PyYAML says, which is not passed on as it quotes the file
    "alias": "put quotes around a pattern that starts with `*`",
    "character '\\t'": "indent with spaces, not tabs",
    "character '`'": "leave out the Markdown fence",
}
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class Config:
    pull_requests: Literal["never", "on-command", "auto"] = "on-command"
    comment: Literal["always", "located", "on-command"] = "always"
    exclude: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # for pull requests
    errors: frozenset[Error] = ALL_ERRORS
    issue_labels: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)  # by verdict


class ConfigError(ValueError):
    """The first mistake in the file."""

    def __init__(self, problem: str, line: int, key: str | None = None) -> None:
        super().__init__(problem, line, key)
        self.problem = problem  # our own words
        self.line = line
        self.key = key  # the file's text, with only plain characters kept
        self.usable = Config(pull_requests="never")  # the keys that are right, with pull requests off

    def __str__(self) -> str:
        return f"{CONFIG_PATH}, line {self.line}: {f'`{self.key}` ' if self.key else ''}{self.problem}"


def load_config(root: Path) -> Config:
    """The configuration of the checkout at `root`, or the defaults if it has none."""
    path = root / CONFIG_PATH
    if not path.is_file():
        return Config()
    try:
        with path.open("rb") as file:
            return parse_config(file.read(MAX_CONFIG_BYTES + 1))
    except OSError as error:
        raise ConfigError(f"the file cannot be read ({error.strerror})", 1) from None


def parse_config(content: bytes | str) -> Config:
    values: dict[str, Any] = {}
    errors: list[ConfigError] = []
    for key_node, value_node in _entries(content):
        key, line = _plain(key_node.value), key_node.start_mark.line + 1
        try:
            if key in values:
                raise ConfigError("is set twice", line, key)
            values[key] = _value(key, value_node, line)
        except ConfigError as error:
            errors.append(error)
    if errors:
        errors[0].usable = replace(Config(**values), pull_requests="never")
        raise errors[0]
    return Config(**values)


def _entries(content: bytes | str) -> list[tuple[Node, Node]]:
    import yaml

    if len(content) > MAX_CONFIG_BYTES:
        raise ConfigError(f"the file is over {MAX_CONFIG_BYTES // 1024} KB", 1)
    has_odd_space = "\xa0".encode() in (content.encode(errors="replace") if isinstance(content, str) else content)
    pasted = "; replace the file's no-break spaces with plain ones" * has_odd_space
    try:
        # YAML's scanner slows down quadratically on nesting, of which a right file has next to none.
        depth = 0
        for token in yaml.scan(content, Loader=yaml.SafeLoader):
            kind = getattr(token, "id", "")
            depth += kind in ("[", "{", "<block sequence start>", "<block mapping start>")
            depth -= kind in ("]", "}", "<block end>")
            if depth > 10:
                raise ConfigError("the file is nested too deeply", token.start_mark.line + 1)
        # Nodes keep their lines, and composing them neither builds objects nor expands aliases.
        root = yaml.compose(content, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        if isinstance(error, ConfigError):
            raise
        mark = getattr(error, "problem_mark", None)
        hint = next((f"; {advice}" for sign, advice in _YAML_HINTS.items() if sign in str(error)), pasted)
        raise ConfigError(f"this is not valid YAML{hint}", mark.line + 1 if mark else 1) from None
    if root is None or root.tag == _NULL:
        return []
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"expected lines of `key: value`{pasted}", root.start_mark.line + 1)
    return list(root.value)


def _value(key: str, node: Node, line: int) -> object:
    if key in _CHOICES:
        if node.value not in _CHOICES[key]:
            raise ConfigError(f"must be one of {', '.join(_CHOICES[key])}", line, key)
        return str(node.value)
    if key == "issue_labels":
        return _issue_labels(node, line)
    if key not in _LISTS:
        raise ConfigError(f"is not a key; the keys are {', '.join([*_CHOICES, *_LISTS])}, issue_labels", line, key)
    if node.tag == _NULL:
        return ALL_ERRORS if key == "errors" else ()
    items = _texts(key, node, line, *_LISTS[key])
    return _errors(items, line) if key == "errors" else tuple(item.value for item in items)


def _texts(key: str, node: Node, line: int, max_items: int, max_length: int) -> list[Node]:
    items = node.value if node.id == "sequence" else [node]  # type: ignore[attr-defined]
    if len(items) > max_items:
        raise ConfigError(f"has over {max_items} items", line, key)
    for item in items:
        text = item.value if isinstance(item.value, str) and item.tag != _NULL else ""
        if not text.strip() or len(text) > max_length or not text.isprintable():
            raise ConfigError(f"must list texts of 1 to {max_length} characters", item.start_mark.line + 1, key)
    return list(items)


def _issue_labels(node: Node, line: int) -> dict[str, tuple[str, ...]]:
    key, known = "issue_labels", f"the verdicts are {', '.join(_VERDICTS)}"
    if node.tag == _NULL:
        return {}
    if node.id != "mapping":  # type: ignore[attr-defined]
        raise ConfigError(f"must hold lines of `verdict: label`; {known}", line, key)
    labels: dict[str, tuple[str, ...]] = {}
    for name, value in node.value:
        verdict, line = _plain(name.value), name.start_mark.line + 1
        if verdict not in _VERDICTS:
            raise ConfigError(f"has the unknown verdict `{verdict}`; {known}", line, key)
        if verdict in labels:
            raise ConfigError(f"sets `{verdict}` twice", line, key)
        items = [] if value.tag == _NULL else _texts(key, value, line, *_ISSUE_LABELS)
        labels[verdict] = tuple(item.value.strip() for item in items)
        if {".", ".."} & set(labels[verdict]):  # in an address, they would mean all of the issue's labels
            raise ConfigError("cannot have `.` or `..` as a label", line, key)
    return labels


def _errors(items: list[Node], line: int) -> frozenset[Error]:
    known = f"the errors are {', '.join(Error)}"
    if not items:
        raise ConfigError(f"must name at least one error; {known}", line, "errors")
    for item in items:
        if item.value not in ALL_ERRORS:
            raise ConfigError(
                f"has the unknown name `{_plain(item.value)}`; {known}", item.start_mark.line + 1, "errors"
            )
    return frozenset(Error(item.value) for item in items)


def _plain(key: object) -> str:
    text = key if isinstance(key, str) else ""
    return "".join(c if c.isalnum() or c in "_-" else "?" for c in text[:40]) or "?"
