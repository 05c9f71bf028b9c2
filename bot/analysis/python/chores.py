"""Code that is slow to follow and cannot take part in the fault, known by its name and a look at its text."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import Final

from bot.analysis.machine import Machine
from bot.analysis.values import Class, Function

_CHORE: Final = re.compile(
    r"_*(load_(checkpoint|state_dict|pretrained|params|weights)|init(ialize)?_?(weight|param)|weights?_init"
    r"|reset_param|save|print|plot|visuali[sz]e|model_info|log_(config|args))\w*"
    r"|(conv|bn|fc|linear|kaiming|xavier|normal|constant|uniform|msra|layer)\w*_init"
)
_CHANGES_MODEL: Final = re.compile(r"inplace|requires_grad|self\.\w+ *=[^=]|append\(|save_for_backward|backward\(")
_MEASURES_MODEL: Final = re.compile(r"(get|print|count)_(model_)?(summary|flops|complexity)\w*|(model_)?summary")
_EVALUATES: Final = re.compile(r"_*(do_|run_)?(eval|evaluate|evaluation|val|valid|validate|validation|test)(_\w+)?")
_LOADS_DATA: Final = re.compile(r"(build|make|get|create)_\w*(dataset|loader)s?")
_DATA_CLASSES: Final = frozenset({"Dataset", "IterableDataset", "Sampler", "BatchSampler", "VisionDataset"})


def _body(vm: Machine, function: Function) -> str:
    node = function.node
    return "\n".join(vm.codebase.tree.lines(function.module.path)[node.lineno : node.end_lineno])


@lru_cache(maxsize=4096)
def _is_named_like_one(dotted: str) -> bool:
    return any(pattern.fullmatch(dotted.rpartition(".")[2]) for pattern in (_CHORE, _MEASURES_MODEL, _EVALUATES))


def is_chore(vm: Machine, function: Function) -> bool:
    """Loading, saving, measuring and validating are harmless while no graph is alive."""
    if vm.has_live_graph or not _is_named_like_one(function.name):
        return False
    frame, name = vm.frame, function.name.rpartition(".")[2]
    if _MEASURES_MODEL.fullmatch(name):
        return True
    if _CHORE.fullmatch(name):
        is_for_effect = isinstance(frame.statement, ast.Expr) and frame.statement.value is frame.node
        return is_for_effect and not _CHANGES_MODEL.search(_body(vm, function))
    if (
        not vm.trace.backwards
        or not _EVALUATES.fullmatch(name)
        or vm.leads_to_training(function.module.path, function.node)
    ):
        return False
    # A policy's `evaluate` is part of training. A pass over a data set switches the mode, and has a loop.
    body = _body(vm, function)
    return ".eval()" in body and "for " in body


def only_watches(manager: Function) -> bool:
    return any(word in manager.name.lower() for word in ("debug", "profil", "timer", "timing", "logg"))


def loads_data(function: Function) -> bool:
    return bool(_LOADS_DATA.fullmatch(function.name))


def supplies_data(vm: Machine, cls: Class) -> bool:
    """A data set, or an environment that does without torch."""
    if "Module" in cls.lineage:
        return False
    if cls.lineage & _DATA_CLASSES or cls.name.endswith("Dataset"):
        return True
    return (
        cls.name.endswith("Env") and not cls.module.is_summary and "torch" not in vm.codebase.tree.text(cls.module.path)
    )
