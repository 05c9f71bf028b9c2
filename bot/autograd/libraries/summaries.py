"""Loads the summaries that are read in place of libraries. See docs/internals/summaries.md."""

from __future__ import annotations

import ast
from functools import cache, partial
from pathlib import Path
from typing import Final

from bot.autograd.recorder import Recorder
from bot.engine import imports
from bot.engine.guards import ALWAYS
from bot.engine.values import Lazy, PyModule, Scope, Value

_SUMMARIES: Final = Path(__file__).parent.parent / "summaries"


CONVENTIONAL: Final = {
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


def vendored(vm: Recorder, statement: ast.ClassDef) -> Value | None:
    """The summary of a library's class that the repository has copied in whole."""
    package, method = _VENDORED.get(statement.name, ("", ""))
    if not package or vm.frame.module.is_summary or [getattr(base, "id", "") for base in statement.bases] != ["dict"]:
        return None
    is_whole = any(getattr(member, "name", "") == method for member in statement.body)
    return summarised(vm, package, statement.name) if is_whole else None


@cache
def _summary_packages() -> frozenset[str]:
    return frozenset(path.stem for path in _SUMMARIES.glob("*.pysum"))


def has_summary(package: str) -> bool:
    return _SAME_SUMMARY.get(package, package) in _summary_packages()


@cache
def _summary(package: str) -> ast.Module:
    return ast.parse((_SUMMARIES / f"{package}.pysum").read_text(encoding="utf-8"))


def summarised(vm: Recorder, package: str, name: str) -> Value | None:
    """A library's summary has one flat namespace, so that every import path to a name finds it."""
    package = _SAME_SUMMARY.get(package, package)
    if package not in _summary_packages() or name not in _definitions(package):
        return None
    key = f":{package}"
    if key not in vm.imported.modules:
        module = vm.imported.modules[key] = PyModule(key, Scope({}, None, ALWAYS), is_summary=True)
        tree = _summary(package)
        imports.run_top_level(vm, module, tree, [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)])
        for defined, statement in _definitions(package).items():
            module.scope.names[defined] = Lazy(partial(_define, vm, module, statement, defined))
    value = vm.imported.modules[key].scope.names[name]
    return value.force() if isinstance(value, Lazy) else value


@cache
def _definitions(package: str) -> dict[str, ast.stmt]:
    return {name: statement for statement in _summary(package).body for name in _defined_names(statement)}


def _defined_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    return [statement.name] if isinstance(statement, ast.ClassDef | ast.FunctionDef) else []


def _define(vm: Recorder, module: PyModule, statement: ast.stmt, name: str) -> Value:
    imports.run_top_level(vm, module, statement, [statement])
    return module.scope.names[name]
