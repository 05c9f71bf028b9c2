"""Imports. They are lazy: a module's top level runs when one of its names is first needed."""

from __future__ import annotations

import ast
import builtins
import posixpath
import re
from functools import cache, partial
from pathlib import Path
from typing import Final

from bot.analysis.autograd import functions
from bot.analysis.events import Call
from bot.analysis.guards import ALWAYS
from bot.analysis.machine import CallFrame, Machine
from bot.analysis.natives import NATIVES
from bot.analysis.python import statements
from bot.analysis.values import Const, External, Lazy, PyModule, Scope, Unknown, Value
from bot.model.report import PASTED

_SUMMARIES: Final = Path(__file__).parent.parent / "summaries"
_BUILTIN_PREFIX: Final = re.compile(r"^(?:(?:past\.)?builtins\.|six\.moves\.|itertools\.i(?=zip$|map$|filter$))")
_CONVENTIONAL: Final = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "Variable": "torch.autograd.Variable",
    "np": "numpy",
}
_SAME_SUMMARY: Final = {
    **dict.fromkeys(("mmengine", "mmdet", "mmdet3d", "mmseg", "mmcls", "mmpretrain", "mmpose", "mmedit"), "mmcv"),
    "lightning_fabric": "lightning",
    "pytorch_pretrained_bert": "transformers",
    "pytorch_lightning": "lightning",
    "pytorch_transformers": "transformers",
    "apex": "torch",
    "imp": "importlib",
    "ruamel": "yaml",
    "oyaml": "yaml",
    "configargparse": "argparse",
    "fvcore": "yacs",
    "detectron2": "yacs",
}
_VENDORED: Final = {"CfgNode": ("yacs", "merge_from_other_cfg")}


def run_module(vm: Machine, path: str, name: str) -> PyModule:
    module = vm.modules[path] = PyModule(path, Scope({"__name__": Const(name), "__file__": Const(path)}, None, ALWAYS))
    if (tree := vm.codebase.tree.parse(path)) is not None:
        body = tree.body if name == "__main__" else [s for s in tree.body if not _is_training_loop(vm, path, s)]
        importing, vm.importing = vm.importing, name != "__main__"
        try:
            run_top_level(vm, module, tree, body)
        except BaseException:
            del vm.modules[path]
            raise
        finally:
            vm.importing = importing
    return module


def _is_training_loop(vm: Machine, path: str, statement: ast.stmt) -> bool:
    """Importing a script for its classes should not run its training."""
    return isinstance(statement, ast.For | ast.While) and vm.leads_to_training(path, statement)


def run_top_level(vm: Machine, module: PyModule, tree: ast.AST, body: list[ast.stmt]) -> None:
    outer = vm.frame, vm.path, vm.loops, vm.grad_enabled
    frame = CallFrame(module.scope, module, Call(module.path, "<module>", tree, None), ALWAYS, depth=vm.frame.depth + 1)
    if module.is_summary:
        frame.fixed_site = vm.site()
    vm.frame, vm.path, vm.loops, vm.grad_enabled = frame, ALWAYS, (), True
    idle_since, vm.idle_since, effort = vm.idle_since, None, vm.effort
    try:
        statements.run_block(vm, body)
    finally:
        vm.frame, vm.path, vm.loops, vm.grad_enabled = outer
        vm.idle_since = idle_since and idle_since + vm.effort - effort


def load(vm: Machine, path: str) -> PyModule:
    return vm.modules.get(path) or run_module(vm, path, path.removesuffix(".py").replace("/", "."))


def absolute(vm: Machine, dotted: str, importer: PyModule) -> Value:
    path = None if importer.is_summary else vm.codebase.resolve(dotted, importer.path, vm.script)
    return external(vm, dotted) if path is None else load(vm, path)


def _source(vm: Machine, statement: ast.ImportFrom, importer: PyModule) -> str | None:
    if importer.is_summary:
        return None
    if not statement.level:
        return vm.codebase.resolve(statement.module or "", importer.path, vm.script)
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
        statements.bind_name(vm, name, imported.force())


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
        other = vm.codebase.resolve(f"{statement.module}.{name}", importer.path, vm.script)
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
    """A name that the module does not bind itself. Pasted code in particular leaves its imports out."""
    if hasattr(builtins, name):
        return External(f"builtins.{name}")
    if found := from_stars(vm, module, name):
        return found
    if name in _CONVENTIONAL:
        return external(vm, _CONVENTIONAL[name])
    found = class_named(vm, name) if module.path.startswith(PASTED) else None
    return found or Unknown(name, is_named=True)


def class_named(vm: Machine, name: str) -> Value | None:
    """What the first file that defines a class of this name binds to it."""
    for path in vm.codebase.defining_class(name, "")[:1]:
        return module_member(vm, load(vm, path), name) or Unknown(name)
    return None


def external(vm: Machine, dotted: str) -> Value:
    value = vm.externals.get(dotted)
    if value is None:
        package, _, rest = dotted.partition(".")
        value = (
            NATIVES.get(_BUILTIN_PREFIX.sub("", dotted))
            or (package == "torch" and functions.torch_function(vm, rest))
            or None
        )
        if value is None and rest:
            value = summarised(vm, package, rest.rpartition(".")[2])
        value = vm.externals[dotted] = value or External(dotted)
    return value


def vendored(vm: Machine, statement: ast.ClassDef) -> Value | None:
    """The summary of a library's class that the repository has copied in whole."""
    package, method = _VENDORED.get(statement.name, ("", ""))
    if not package or vm.frame.module.is_summary or [getattr(base, "id", "") for base in statement.bases] != ["dict"]:
        return None
    is_whole = any(getattr(member, "name", "") == method for member in statement.body)
    return summarised(vm, package, statement.name) if is_whole else None


@cache
def _summary_packages() -> frozenset[str]:
    return frozenset(path.stem for path in _SUMMARIES.glob("*.pysum"))


@cache
def _summary(package: str) -> ast.Module:
    return ast.parse((_SUMMARIES / f"{package}.pysum").read_text(encoding="utf-8"))


def summarised(vm: Machine, package: str, name: str) -> Value | None:
    """A library's summary has one flat namespace, so that every import path to a name finds it."""
    package = _SAME_SUMMARY.get(package, package)
    if package not in _summary_packages():
        return None
    key = f":{package}"
    if key not in vm.modules:
        module = vm.modules[key] = PyModule(key, Scope({}, None, ALWAYS), is_summary=True)
        tree = _summary(package)
        run_top_level(vm, module, tree, [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)])
        vm.summary_imports[key] = frozenset(module.scope.names)
        for statement in tree.body:
            for defined in _defined_names(statement):
                module.scope.names[defined] = Lazy(partial(_define, vm, module, statement, defined))
    value = None if name in vm.summary_imports[key] else vm.modules[key].scope.names.get(name)
    return value.force() if isinstance(value, Lazy) else value


def _defined_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    return [statement.name] if isinstance(statement, ast.ClassDef | ast.FunctionDef) else []


def _define(vm: Machine, module: PyModule, statement: ast.stmt, name: str) -> Value:
    run_top_level(vm, module, statement, [statement])
    return module.scope.names[name]
