"""Config files: the one that the report or the code names, else the most plausible of those shipped."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from typing import Any, Final

from bot import limits
from bot.autograd.recorder import Recorder, native
from bot.engine import containers, costs, imports
from bot.engine.codebase import shared_folders
from bot.engine.natives import argument
from bot.engine.values import (
    NONE,
    Args,
    Const,
    Dict,
    External,
    Keywords,
    Members,
    PyModule,
    Seq,
    Unknown,
    Value,
    constant,
)
from bot.source.configs import load_config

_YAML: Final = (".yaml", ".yml")
_NOT_A_CONFIG: Final = re.compile(r"(^|/)(\.|docs?/|env|conda|docker|mkdocs|codecov|model-index|metafile|_base_/)")
_BASE_KEYS: Final = ("_BASE_", "_base_", "_BASE_CONFIG_", "BASE", "base_config", "inherit_from")


def _has_word(text: str, word: str) -> bool:
    """The word comes first in the pattern, which makes the search much quicker."""
    return bool(re.search(rf"{re.escape(word)}(?<![\w.]{re.escape(word)})(?![\w.])", text))


def _plausibility(vm: Recorder, path: str) -> tuple[bool, int, int, bool, int, int]:
    words = re.findall(r"[a-z0-9]+", path.lower().rpartition(".")[0])
    mentioned = sum(vm.is_mentioned(word) for word in set(words) - {"config", "configs", "train", "model", "models"})
    is_for_training = not {"test", "eval", "demo", "inference", "data", "dataset", "datasets"} & set(words)
    text = vm.codebase.tree.text(path)
    mentioned += 3 * any(_has_word(text, name) for name in vm.context.suspects)
    sizes = sum(size > 8 and _has_word(text, str(size)) for size in vm.context.sizes)
    return (
        path in vm.context.files,
        mentioned,
        shared_folders(path, vm.imported.script),
        is_for_training,
        min(len(text) // 400, 2),
        sizes,
    )


def _top_level_keys(vm: Recorder, path: str) -> set[str]:
    return set(re.findall(r'\n(?: {0,4}")?(\w+)"? *[:=]', "\n" + vm.codebase.tree.text(path)))


def _candidates(vm: Recorder, path: Value, suffixes: tuple[str, ...]) -> list[str]:
    """The files that the path may mean, likeliest first. One alone if the code fixes it."""
    tree, path = vm.codebase.tree, vm.likeliest(path)
    text = constant(path)
    spelled = [one for one in tree.match_frame(text) if one.endswith(suffixes)] if isinstance(text, str) else []
    spelled.sort(key=lambda one: -shared_folders(one, vm.imported.script))
    if isinstance(path, Const) and not path.doubt:
        return spelled[:1]
    shipped = [one for one in tree.paths if one.endswith(suffixes) and not _NOT_A_CONFIG.search(one)]
    if suffixes == (".py",):
        shipped = [
            one for one in shipped if re.search("(?i)conf|cfg", one) and re.search(r"(?m)^model\w* ?=", tree.text(one))
        ]
    if pattern := getattr(path, "pattern", None):
        shipped = [one for one in shipped if fnmatchcase(one, "*" + posixpath.basename(pattern))] or shipped
    elif suffixes == (".json",) and not spelled:
        shipped = [one for one in shipped if re.search("(?i)conf|cfg|option|exps?/|param", one)]
    if spelled:  # a model's config can be swapped for another, but not for a data set's
        keys = _top_level_keys(vm, spelled[0])
        shipped = [one for one in shipped if 2 * len(keys & _top_level_keys(vm, one)) > len(keys)]
    named = [one for one in shipped if one in vm.context.files]
    ranked = sorted(shipped[:1000], key=lambda one: _plausibility(vm, one), reverse=True)
    if spelled and ranked and _plausibility(vm, ranked[0])[1:] > _plausibility(vm, spelled[0])[1:]:
        spelled.insert(0, ranked[0])  # the report points away from the default
    # The first of each folder comes before the second of any, so that other tries differ more.
    firsts = list({posixpath.dirname(one): one for one in reversed(ranked)}.values())[::-1]
    return named or list(dict.fromkeys([*spelled[:2], *ranked[:1], *sorted(firsts, key=ranked.index), *ranked]))


def _choose(vm: Recorder, path: Value, suffixes: tuple[str, ...]) -> tuple[str | None, list[str]]:
    candidates = _candidates(vm, path, suffixes)
    if not candidates:
        return None, []
    vm.trace.config_count = max(vm.trace.config_count, len(candidates))
    chosen = candidates[vm.config_rank % len(candidates)]
    return chosen, [one for one in candidates if one != chosen][: limits.RIVAL_CONFIGS]


def _merged_data(base: Any, own: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(own, dict):
        return own
    return base | {key: _merged_data(base.get(key), value) for key, value in own.items()}


def _read(vm: Recorder, path: str, depth: int = 0) -> Any:
    tree = vm.codebase.tree
    data = load_config(tree, path)
    for key in _BASE_KEYS if isinstance(data, dict) and depth < 3 else ():
        bases = data.get(key) if isinstance(data, dict) else None
        for base in bases if isinstance(bases, list) else [bases]:
            for found in tree.match_frame(base)[:1] if isinstance(base, str) else ():
                data = _merged_data(_read(vm, found, depth + 1), data)
    return data


def _as_value(vm: Recorder, data: Any, rivals: list[Any], section: object = "") -> Value:
    vm.idle_since = None
    if isinstance(data, dict):
        others = [rival for rival in rivals if isinstance(rival, dict)]
        items = {key: _as_value(vm, item, [o[key] for o in others if key in o], key) for key, item in data.items()}
        for name in vm.hints.settings:  # a pasted section of a config
            if name.startswith(f"{section}."):
                key = name.partition(".")[2]
                items[key] = vm.as_stated(name, items[key]) if key in items else Const(vm.hints.settings[name])
        return Dict({key: vm.as_stated(key, item) for key, item in items.items()}, birth=vm.path)
    if isinstance(data, list):
        items_ = [_as_value(vm, item, []) for item in data[:200]]
        return Seq(items_, exact=len(data) <= 200, birth=vm.path)
    if isinstance(data, str) and re.fullmatch(r"\([\d., ]*\)", data):  # yacs reads "(1, 2)" as a tuple
        return Seq([Const(float(n) if "." in n else int(n)) for n in re.findall(r"\d+\.?\d*", data)], "tuple")
    scalars = (rival for rival in rivals if not isinstance(rival, dict | list) and rival != data)
    return Const(data, costs.OVERRIDE, tuple(dict.fromkeys(scalars)))


def _load(vm: Recorder, path: Value, suffixes: tuple[str, ...]) -> Value:
    if isinstance(path, Unknown) and path.members:
        path = path.members.get("path", path)
    chosen, rivals = _choose(vm, path, suffixes)
    data = _read(vm, chosen) if chosen else None
    rivals = rivals if vm.tolerance >= costs.SHIPPED else []
    vm.pruned |= vm.trace.config_count > 1
    return Unknown() if data is None else _as_value(vm, data, [_read(vm, rival) for rival in rivals])


@native("intrinsic.load_yaml")
def _load_yaml(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return _load(vm, argument(args, keywords, 0), _YAML)


@native("json.load")
def _load_json(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    file = argument(args, keywords, 0, "fp")
    path = (file.members or {}).get("path") if isinstance(file, Unknown) else None
    hint = str(constant(path, "") or getattr(path, "name", "")).lower()
    return _load(vm, file, (".json",)) if any(word in hint for word in ("conf", "cfg", "opt", "param")) else Unknown()


@native("json.loads")
def _load_json_text(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Config readers strip comments from the text first, which loses the file's name."""
    is_reader = vm.frame.function is not None and "open(" in vm.source_of(vm.frame.function)
    return _load(vm, Unknown(), (".json",)) if is_reader and not vm.loops else Unknown(plain=True)


def _python_config(vm: Recorder, path: str, depth: int) -> Dict:
    names = imports.load(vm, path).scope.names
    result, bases = vm.new_dict(), names.get("_base_")
    for base in bases.items if isinstance(bases, Seq) else [bases]:
        found = posixpath.normpath(posixpath.join(posixpath.dirname(path), str(constant(base))))
        if depth < 4 and found in vm.codebase.tree:
            merge(vm, result, _python_config(vm, found, depth + 1))
    own: Members = {
        key: item for key, item in names.items() if isinstance(item, Const | Seq | Dict) and str(key)[0] != "_"
    }
    merge(vm, result, Dict(own))
    return result


@native("intrinsic.load_config")
def _load_any(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    chosen, _ = _choose(vm, args[0], (".py",))
    return _load(vm, args[0], _YAML) if chosen is None else _python_config(vm, chosen, 0)


@native("intrinsic.load_module runpy.run_path")
def _load_module(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """A Python file that is loaded by its path, which is nearly always a config."""
    chosen, _ = _choose(vm, argument(args, keywords, 0), (".py",))
    if chosen is None:
        return Unknown()
    names = containers.entries(vm, Dict(imports.load(vm, chosen).scope.names))
    return Dict({key: item for key, item in names if not isinstance(item, PyModule | External)}, birth=vm.path)


def merge(vm: Recorder, target: Dict, source: Dict) -> None:
    for key, value in containers.entries(vm, source):
        inner = containers.as_mapping(value)
        if inner is None:
            target.items[key] = value
            continue
        old = containers.as_mapping(target.items.get(key, NONE))
        if old is None or "_delete_" in inner.items:
            old = target.items[key] = vm.new_dict()
        if old is not inner:
            merge(vm, old, inner)


@native("intrinsic.merge")
def _merge(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    target, source = (containers.as_mapping(vm.likeliest(arg)) for arg in args[:2])
    if target is not None and source is not None:
        merge(vm, target, source)
    return args[0]


@native("intrinsic.soften")
def _soften(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    """Mark a config's defaults as open to change, in place."""
    mapping = containers.as_mapping(args[0])
    for key, item in list(mapping.items.items()) if mapping else ():
        if mapping and isinstance(item, Const) and not item.doubt:
            mapping.items[key] = Const(item.value, costs.OVERRIDE, site=item.site)
        elif item is not args[0]:
            _soften(vm, [item], {})
    return args[0]
