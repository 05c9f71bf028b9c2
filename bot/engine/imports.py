"""Imports. They are lazy: a module's top level runs when one of its names is first needed."""

from __future__ import annotations

import ast
import builtins
import posixpath
import re
from functools import partial
from typing import Final

from bot.engine.guards import ALWAYS
from bot.engine.machine import CallFrame, Machine
from bot.engine.natives import BUILTINS
from bot.engine.sites import Call
from bot.engine.values import Const, External, Lazy, PyModule, Scope, Unknown, Value

_BUILTIN_PREFIX: Final = re.compile(r"^(?:(?:past\.)?builtins\.|six\.moves\.|itertools\.i(?=zip$|map$|filter$))")


def run_module(vm: Machine, path: str, name: str) -> PyModule:
    module = vm.imported.modules[path] = PyModule(
        path, Scope({"__name__": Const(name), "__file__": Const(path)}, None, ALWAYS)
    )
    if (tree := vm.codebase.tree.parse(path)) is not None:
        body = tree.body if name == "__main__" else [s for s in tree.body if not _is_main_loop(vm, path, s)]
        importing, vm.imported.in_progress = vm.imported.in_progress, name != "__main__"
        try:
            run_top_level(vm, module, tree, body)
        except BaseException:
            del vm.imported.modules[path]
            raise
        finally:
            vm.imported.in_progress = importing
    return module


def _is_main_loop(vm: Machine, path: str, statement: ast.stmt) -> bool:
    """Importing a script for its classes should not run its main loop."""
    return isinstance(statement, ast.For | ast.While) and vm.is_goal(path, statement)


def run_top_level(vm: Machine, module: PyModule, tree: ast.AST, body: list[ast.stmt]) -> None:
    outer = vm.frame, vm.path, vm.loops, vm.recording
    frame = CallFrame(module.scope, module, Call(module.path, "<module>", tree, None), ALWAYS, depth=vm.frame.depth + 1)
    if module.is_summary:
        frame.fixed_site = vm.site()
    vm.frame, vm.path, vm.loops, vm.recording = frame, ALWAYS, (), True
    idle_since, vm.idle_since, effort = vm.idle_since, None, vm.effort
    region, vm.region = vm.region, None
    try:
        vm.run_block(body)
    finally:
        vm.frame, vm.path, vm.loops, vm.recording = outer
        vm.region = region
        vm.idle_since = idle_since and idle_since + vm.effort - effort


def load(vm: Machine, path: str) -> PyModule:
    return vm.imported.modules.get(path) or run_module(vm, path, path.removesuffix(".py").replace("/", "."))


def absolute(vm: Machine, dotted: str, importer: PyModule) -> Value:
    path = None if importer.is_summary else vm.codebase.resolve(dotted, importer.path, vm.imported.script)
    return external(vm, dotted) if path is None else load(vm, path)


def _source(vm: Machine, statement: ast.ImportFrom, importer: PyModule) -> str | None:
    if importer.is_summary:
        return None
    if not statement.level:
        return vm.codebase.resolve(statement.module or "", importer.path, vm.imported.script)
    folder = importer.path
    for _ in range(statement.level):
        folder = posixpath.dirname(folder)
    return vm.codebase.module_at(posixpath.join(folder, *(statement.module or "").split(".")).rstrip("/"))


def run_import(vm: Machine, statement: ast.Import) -> None:
    for alias in statement.names:
        dotted = alias.name if alias.asname else alias.name.partition(".")[0]
        _bind(vm, alias.asname or dotted, Lazy(partial(absolute, vm, dotted, vm.frame.module)))


def _bind(vm: Machine, name: str, imported: Lazy) -> None:
    """Branches that import different things under one name make it a choice, which cannot wait."""
    scope = vm.frame.scope
    if vm.path == scope.birth or name not in scope.names:
        scope.names[name] = imported
    else:
        vm.bind_name(name, imported.force())


def run_import_from(vm: Machine, statement: ast.ImportFrom) -> None:
    importer = vm.frame.module
    for alias in statement.names:
        if alias.name == "*":
            importer.stars.append(_source(vm, statement, importer) or f":{statement.module}")
            continue
        _bind(vm, alias.asname or alias.name, Lazy(partial(_imported_name, vm, statement, alias.name, importer)))


def _imported_name(vm: Machine, statement: ast.ImportFrom, name: str, importer: PyModule) -> Value:
    path = _source(vm, statement, importer)
    if path is None:
        return Unknown(name) if statement.level else external(vm, f"{statement.module}.{name}")
    found = _submodule(vm, path, name) if path == importer.path else module_member(vm, load(vm, path), name)
    if found is None and not statement.level:  # another package of the same name may have it
        other = vm.codebase.resolve(f"{statement.module}.{name}", importer.path, vm.imported.script)
        found = None if other is None else load(vm, other)
    return found or (Unknown(name) if statement.level else external(vm, f"{statement.module}.{name}"))


def _submodule(vm: Machine, package: str, name: str) -> Value | None:
    if package.endswith((".py", ".ipynb")) and posixpath.basename(package) != "__init__.py":
        return None
    path = vm.codebase.module_at(posixpath.join(package.removesuffix("__init__.py"), name))
    return None if path is None else load(vm, path)


def module_member(vm: Machine, module: PyModule, name: str) -> Value | None:
    value = module.scope.names.get(name)
    if isinstance(value, Lazy):
        value = value.force()
    if value is not None:
        return value
    # Searching the stars can load hundreds of files, and they hide a submodule only with a namesake that it defines.
    submodule = _submodule(vm, module.path, name)
    if isinstance(submodule, PyModule) and name not in submodule.scope.names:
        return submodule
    return from_stars(vm, module, name) or submodule


def from_stars(vm: Machine, module: PyModule, name: str, seen: frozenset[str] = frozenset()) -> Value | None:
    for path in reversed(module.stars):
        if path.startswith(":"):
            found = external(vm, f"{path[1:]}.{name}")
            if not isinstance(found, External):
                return found
        elif path not in seen and (name in (text := vm.codebase.tree.text(path)) or "import *" in text):
            source = load(vm, path)
            if value := source.scope.names.get(name) or from_stars(vm, source, name, seen | {module.path}):
                return value.force() if isinstance(value, Lazy) else value
        elif submodule := _submodule(vm, path, name):
            return submodule
    return None


def undefined(vm: Machine, module: PyModule, name: str) -> Value:
    """A name that the module does not bind itself."""
    if hasattr(builtins, name):
        return External(f"builtins.{name}")
    return from_stars(vm, module, name) or vm.undefined_name(module, name) or Unknown(name, is_named=True)


def defined_as(vm: Machine, name: str) -> Value | None:
    """What the first file that defines a class or function of this name binds to it."""
    for path in (vm.codebase.defining_class(name, "") or vm.codebase.defining_function(name))[:1]:
        return module_member(vm, load(vm, path), name) or Unknown(name)
    return None


def external(vm: Machine, dotted: str) -> Value:
    value = vm.imported.externals.get(dotted)
    if value is None:
        found = BUILTINS.get(_BUILTIN_PREFIX.sub("", dotted)) or vm.library_member(dotted)
        value = vm.imported.externals[dotted] = found or External(dotted)
    return value
