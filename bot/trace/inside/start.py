"""Sets a process up as the run's `plan.json` says. The run's `sitecustomize` module calls it."""

import importlib
import json
import os
import sys
from typing import Any, Callable, Dict, List

from . import copies, sources
from .recorder import Recorder
from .seeds import Seeds

_KEPT_ALIVE: List[Any] = []


class _AfterImport:
    """An import hook that calls back once the program has imported a module."""

    def __init__(self, callbacks: Dict[str, Callable[[Any], None]]) -> None:
        self._callbacks = callbacks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._callbacks:
            return None
        finders = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        execute = spec.loader.exec_module

        def execute_then_call_back(module: Any) -> None:
            execute(module)
            if module.__name__ == name and name in self._callbacks:
                self._callbacks.pop(name)(module)

        spec.loader.exec_module = execute_then_call_back
        return spec


def start(site_folder: str) -> None:
    folder = os.path.dirname(site_folder)
    with open(os.path.join(folder, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    sys.path[:] = [entry for entry in sys.path if entry != site_folder]
    seeds = Seeds(plan["seeds"])
    seeds.pin_python()

    def on_torch(torch: Any) -> None:
        seeds.pin_torch(torch)
        if plan["copies"] and not copies.keep(torch):
            open(os.path.join(folder, "no-hooks"), "w").close()
            os._exit(1)
        Recorder(torch, folder, plan).install()

    callbacks: Dict[str, Callable[[Any], None]] = {"numpy.random": seeds.pin_numpy, "torch": on_torch}
    for name in [name for name in callbacks if name in sys.modules]:
        callbacks.pop(name)(sys.modules[name])
    # Ahead of the tracer's hook, so that the tracer has noted an error before the recorder halts on it.
    sys.meta_path.insert(0, _AfterImport(callbacks))
    _run_hidden_sitecustomize()
    if plan["sources"]:
        sources.substitute(plan["sources"])


def _run_hidden_sitecustomize() -> None:
    ours = sys.modules.pop("sitecustomize")
    _KEPT_ALIVE.append(ours)
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
