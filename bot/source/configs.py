"""YAML and JSON files as plain data. Nothing in them is ever constructed or run."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import yaml

    from bot.source.tree import SourceTree

_MOST_VALUES = 200_000  # after aliases are expanded
_DEEPEST = 64
_EXPONENT_FLOAT = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+")  # YAML 1.1 reads 1e-3 as a string
_STANDARD = "tag:yaml.org,2002:"


class _TooLarge(Exception):
    pass


def load_config(tree: SourceTree, path: str) -> object | None:
    """Dicts, lists and scalars, none of them shared; None if the file is missing, malformed or a bomb.

    An unknown tag gives the value under it. Of several documents, mappings are merged and the later one wins.
    """
    text = tree.text(path).encode("utf-8", "replace").decode()
    if path.endswith(".json"):
        try:
            data: object = json.loads(text, strict=False)
        except RecursionError:
            return None
        except ValueError:  # hand-written JSON has comments and trailing commas, and YAML takes the latter
            text = re.sub(r'("(?:[^"\\\n]++|\\.)*+"?)|//[^\n]*', lambda match: match[1] or "", text).expandtabs()
            return _load_yaml(text) if text.lstrip().startswith(("{", "[")) else None
        return data
    return _load_yaml(text)


def _load_yaml(text: str) -> object | None:
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        depth = 0
        for event in yaml.parse(text, loader):  # the C composer recurses, and would overflow the stack
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                return None
        builder = _Builder()
        documents = [builder.build(node, 0) for node in yaml.compose_all(text, loader)]
    except (yaml.YAMLError, ValueError, _TooLarge):
        return None
    if mappings := [document for document in documents if isinstance(document, dict)]:
        return {key: value for mapping in mappings for key, value in mapping.items()}
    return next((document for document in documents if document is not None), None)


class _Builder:
    """Counts every value that it builds, which bounds aliases, merges and cycles alike."""

    def __init__(self) -> None:
        self._values = 0

    def build(self, node: yaml.Node, depth: int) -> object:
        self._values += 1
        if self._values > _MOST_VALUES or depth > _DEEPEST:
            raise _TooLarge
        if isinstance(node.value, str):
            return _scalar(node)
        if getattr(node, "id", None) == "sequence":
            return [self.build(item, depth + 1) for item in node.value]
        inherited: dict[object, object] = {}
        own: dict[object, object] = {}
        for key_node, value_node in node.value:
            key, value = self.build(key_node, depth + 1), self.build(value_node, depth + 1)
            if key_node.tag == _STANDARD + "merge":
                for base in reversed(value) if isinstance(value, list) else [value]:
                    inherited.update(base if isinstance(base, dict) else {})
            elif not isinstance(key, list | dict):
                own[key] = value
        return inherited | own


def _scalar(node: yaml.Node) -> object:
    kind = node.tag.removeprefix(_STANDARD)
    if len(node.value) > 100:
        return node.value
    try:
        if kind in ("null", "bool", "int", "float"):
            return getattr(_constructor(), f"construct_yaml_{kind}")(node)
    except (ValueError, LookupError):  # a tag that does not fit its text, as in `!!int x`
        return node.value
    plain = not getattr(node, "style", None)
    return float(node.value) if plain and _EXPONENT_FLOAT.fullmatch(node.value) else node.value


@cache
def _constructor() -> yaml.constructor.SafeConstructor:
    import yaml

    return yaml.constructor.SafeConstructor()
