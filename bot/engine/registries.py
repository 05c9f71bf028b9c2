"""Finding a class or function by a name that is only known at run time."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Hashable
from fnmatch import fnmatchcase

from bot import limits
from bot.engine import imports
from bot.engine.codebase import shared_folders
from bot.engine.machine import Machine
from bot.engine.natives import argument, builtin
from bot.engine.values import (
    Args,
    Class,
    Const,
    Dict,
    Function,
    Keywords,
    Lazy,
    Members,
    Seq,
    Unknown,
    Value,
    constant,
)


def names_of(key: Value) -> list[str]:
    return [name for name in (key.value, *key.others) if isinstance(name, str)] if isinstance(key, Const) else []


def complete(vm: Machine, mapping: Dict, key: Value) -> None:
    """Imports are lazy, so a registry may lack an entry only because the module that adds it has not run."""
    if mapping.module is not None:
        for name in names_of(key):
            if name not in mapping.items and (member := imports.module_member(vm, mapping.module, name)):
                mapping.items[name] = member
        if isinstance(key, Unknown) and not _factories(mapping):
            for path in [path for path in mapping.module.stars if "def forward" in vm.codebase.tree.text(path)][:4]:
                mapping.items.update(_factories(Dict(imports.load(vm, path).scope.names)))
        return
    is_table = all(isinstance(item, Class | Function) for item in mapping.items.values()) or "_name" in mapping.items
    if not mapping.is_global or not is_table or vm.frame.fixed_site or not isinstance(key, Const | Unknown):
        return
    holder = vm.frame.node.value if isinstance(vm.frame.node, ast.Subscript) else None
    names = names_of(key) if isinstance(key, Const) else [getattr(holder, "id", None) or getattr(holder, "attr", "")]
    for name in names:
        paths = [path for path in vm.codebase.registering_with(name) if path not in vm.imported.modules]
        for path in sorted(paths, key=lambda path: -shared_folders(path, vm.imported.script))[
            : limits.REGISTERING_FILES
        ]:
            imports.load(vm, path)


def _factories(namespace: Dict) -> Members:
    """The model classes and functions that a module defines, whole models before the blocks that they are made of."""
    exported = namespace.items.get("__all__")
    names = [constant(name) for name in exported.items] if isinstance(exported, Seq) else reversed(namespace.items)
    members = {name: namespace.items.get(name) for name in names if not str(name).startswith("_")}
    classes: Members = {
        name: one for name, one in members.items() if isinstance(one, Class) and "forward" in one.members
    }
    return {name: one for name, one in members.items() if classes and isinstance(one, Function)} | classes


def plausible_keys(mapping: Dict, key: Value) -> list[Hashable]:
    keys = [name for name in mapping.items if not (isinstance(name, str) and name.startswith("__"))]
    if mapping.module is not None:
        named = names_of(key)
        keys = [name for name in keys if name in named or isinstance(mapping.items[name], Class | Function | Lazy)]
        if isinstance(key, Const):
            keys = [name for name in keys if name in named] or keys
        elif own := _factories(mapping):
            keys = [*own, *(name for name in keys if name not in own and not isinstance(mapping.items[name], Lazy))]
    pattern = key.pattern if isinstance(key, Unknown) else None
    return [name for name in keys if fnmatchcase(str(name), pattern)] if pattern else keys


@builtin("importlib.import_module")
def import_module(vm: Machine, args: Args, keywords: Keywords) -> Value:
    importer = vm.frame.module

    def load(name: Value) -> Value:
        text = name.value if isinstance(name, Const) else getattr(name, "pattern", None)
        if not isinstance(text, str):
            return Unknown()
        if isinstance(name, Const) and not text.startswith("."):
            return imports.absolute(vm, text, importer)
        package, _, last = text.rpartition(".")
        base = (
            importer.path if text.startswith(".") else vm.codebase.resolve(package, importer.path, vm.imported.script)
        )
        if base is None:
            return Unknown()
        folder = posixpath.dirname(base) if base.endswith(".py") else base
        names = [sibling for sibling in vm.codebase.siblings(folder) if fnmatchcase(sibling, last)]
        picked = vm.select(Unknown() if isinstance(name, Const) else name, names[:40])[:4]
        paths = [(guard, vm.codebase.module_at(posixpath.join(folder, str(one)))) for guard, one in picked]
        return vm.join([(guard, imports.load(vm, path)) for guard, path in paths if path is not None])

    return vm.spread(argument(args, keywords, 0, "name"), load)


@builtin("__import__")
def _import(vm: Machine, args: Args, keywords: Keywords) -> Value:
    """Without a `fromlist` it gives the top package."""
    name = vm.likeliest(argument(args, keywords, 0, "name"))
    if isinstance(name, Const) and isinstance(name.value, str) and len(args) < 4 and "fromlist" not in keywords:
        return imports.absolute(vm, name.value.partition(".")[0], vm.frame.module)
    return import_module(vm, args, keywords)


def loaded_module(vm: Machine, name: Value) -> Value:
    """`sys.modules[name]`"""
    own = vm.frame.module
    return own if name is own.scope.names.get("__name__") else import_module(vm, [name], {})
