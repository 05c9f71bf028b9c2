"""Where to start: scripts, the functions that call backward, and module classes, most relevant first."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Final

from bot.analysis import costs
from bot.analysis.context import Context
from bot.analysis.interpreter import Entry
from bot.analysis.repository import Codebase, shared_folders
from bot.analysis.writers import MAY_WRITE, may_write, suspicion

_MAIN_GUARD: Final = re.compile(r"\nif\s*\(?\s*__name__")
_TOP_LEVEL_WORK: Final = re.compile(
    r"\n(?:for |while |with |[\w.]*(?:main|train|run|fit|backward)\w*\(|\S.*\.backward\()"
)
_TOP_LEVEL_CALL: Final = re.compile(r"\n(?:if .*:\s+)?(?!sys\.|os\.|warnings\.|print)[\w.]+\(")
_IMPORT: Final = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*\)|.*)|import[ \t]+([\w.]+))", re.M)
_OTHER_FRAMEWORK: Final = re.compile(r"\n(?:import|from) (?:mxnet|chainer|paddle|mindspore|jittor|keras|megengine)\b")
_CALLS_BACKWARD: Final = re.compile(r"[._]backward\(")
_TRAINING_NAME: Final = re.compile(r"(?<![a-z])(?:(?:pre)?train|main|run|finetune)")
_SIDESHOWS: Final = frozenset({"test", "tests", "demo", "docs", "eval", "evaluate", "inference", "setup", "predict"})
_COMMON: Final = frozenset(
    [
        "train",
        "training",
        "model",
        "models",
        "main",
        "src",
        "lib",
        "utils",
        "net",
        "network",
        "networks",
        "torch",
        "pytorch",
        "loss",
        "code",
        "run",
        "python",
        "error",
        "the",
        "and",
        "for",
        "with",
        "test",
        "data",
        "module",
        "modules",
        "layer",
        "layers",
        "base",
        "backward",
        "forward",
        "example",
        "examples",
    ]
)


def name_words(name: str) -> set[str]:
    spaced = re.sub(r"\.(py|ipynb)$", "", name)
    return {*re.findall(r"[a-z0-9]+", spaced.lower()), posixpath.basename(spaced).lower()}


def is_sideshow(path: str) -> bool:
    return not name_words(path).isdisjoint(_SIDESHOWS)


class Entries:
    def __init__(self, codebase: Codebase, context: Context) -> None:
        self.codebase, self.context, self.tree = codebase, context, codebase.tree
        self.anchors = [path for path, _ in context.frames] + [p for p in context.files if p in self.tree.python_paths]
        self._imports: dict[str, list[str]] = {}

    def mentions(self, name: str) -> int:
        """How many distinctive words of a path or class name the report uses."""
        return sum(len(word) > 2 and word in self.context.words for word in name_words(name) - _COMMON)

    def is_script(self, path: str) -> bool:
        text = "\n" + self.tree.text(path)
        if _TRAINING_NAME.match(posixpath.basename(path).lower()) and _TOP_LEVEL_CALL.search(text):
            return True
        return path.endswith(".ipynb") or bool(_MAIN_GUARD.search(text) or _TOP_LEVEL_WORK.search(text))

    def _is_for_another_framework(self, path: str) -> bool:
        text = "\n" + self.tree.text(path)
        return "import torch" not in text and "from torch" not in text and bool(_OTHER_FRAMEWORK.search(text))

    def named_scripts(self) -> list[str]:
        """The traceback's outermost file, else the scripts that the report names."""
        outermost = [p for p, line in self.context.frames[:1] if self.is_script(p) or not self.function_at(p, line)]
        return outermost or [path for path in dict.fromkeys(self.anchors) if self.is_script(path)][:3]

    def named_classes(self) -> list[Entry]:
        """The model classes that the report calls by name. Names that are ordinary words do not count."""
        found = self.codebase.classes_named(self.context.words - _COMMON)
        models = [(path, name) for path, name in found if "def forward" in self.tree.text(path) and not name.istitle()]
        models += [(path, name) for path, name in found if re.search(r"\d", name) and name.istitle()]
        ranked = sorted(models, key=lambda pair: (is_sideshow(pair[0]), -len(pair[1]), -self.mentions(pair[0])))
        return [Entry("class", path, name, costs.SHIPPED, budget=80_000) for path, name in ranked[:3]]

    def imported_by(self, path: str) -> list[str]:
        if path not in self._imports:
            found: dict[str | None, None] = {}
            for source, names, plain in _IMPORT.findall(self.tree.text(path)):
                module = source or plain
                for dotted in (
                    module,
                    *(f"{module.rstrip('.') and module}.{n}" for n in re.findall(r"\w+", names)[:8]),
                ):
                    found[self._resolve(dotted if module.strip(".") else module + dotted.lstrip("."), path)] = None
            for dotted in re.findall(r"import_module\(f?[\'\"]([\w.]+)[\'\"]", self.tree.text(path)):
                found[self._resolve(dotted, path)] = None
            self._imports[path] = [target for target in found if target and target in self.tree]
        return self._imports[path]

    def _resolve(self, dotted: str, importer: str) -> str | None:
        name = dotted.lstrip(".")
        if name == dotted:
            return self.codebase.resolve(name, importer, "")
        folder = importer
        for _ in range(len(dotted) - len(name)):
            folder = posixpath.dirname(folder)
        return self.codebase.module_at(posixpath.join(folder, *name.split(".")).rstrip("/"))

    def closure(self, roots: list[str], limit: int = 600) -> dict[str, int]:
        """The files that the roots import, with their distance."""
        distances = dict.fromkeys(roots, 0)
        queue = list(distances)
        for path in queue:
            for target in self.imported_by(path) if len(queue) < limit else ():
                if target not in distances:
                    distances[target] = distances[path] + 1
                    queue.append(target)
        return distances

    @cached_property
    def training_files(self) -> list[str]:
        files = [path for path in self.tree.python_paths if "backward(" in self.tree.text(path)]
        return sorted((p for p in files if _CALLS_BACKWARD.search(self.tree.text(p))), key=self._promise)

    def affinity(self, script: str) -> int:
        """How much the report points at a script: by its words, or by an odd size in the configs beside it."""
        folder = posixpath.dirname(script)
        return self.mentions(script) + (bool(folder) and folder in self._folders_with_sizes)

    @cached_property
    def _folders_with_sizes(self) -> set[str]:
        odd = [str(size) for size in self.context.sizes if size > 16 and size % 16]
        pattern = re.compile(rf"[=:] *(?:{'|'.join(odd)})\b(?!\.)")
        configs = [path for path in self.tree.paths if path.endswith((".yaml", ".yml", ".conf", ".ini"))] if odd else []
        return {posixpath.dirname(path) for path in configs[:1000] if pattern.search(self.tree.text(path))}

    def _nearness(self, path: str) -> int:
        return max((shared_folders(path, anchor) + 9 * (path == anchor) for anchor in self.anchors), default=0)

    def _promise(self, path: str) -> tuple[int, bool, float, int]:
        trains = _TRAINING_NAME.search(posixpath.basename(path).lower())
        appeal = self.affinity(path) + (1.5 if trains and "train" in trains[0] else 1.2 if trains else 0.0)
        # Most faults in a training loop keep a graph for a second backward.
        appeal += 0.5 * (self.context.blames_state and "retain_graph=True" in self.tree.text(path))
        return -self._nearness(path), is_sideshow(path), -appeal, path.count("/") * 100 + len(path)

    def likely_scripts(self) -> Iterator[str]:
        """Scripts that train, or import something that does, or are named as if they did."""
        training = set(self.training_files)
        wanted = {path for path, _ in self.context.frames[-1:]}
        for path in sorted(self.tree.python_paths, key=self._promise)[:150]:
            if not self.is_script(path) or self._is_for_another_framework(path):
                continue
            trains = not wanted and (path in training or _TRAINING_NAME.search(posixpath.basename(path).lower()))
            if trains or not (wanted or training).isdisjoint(self.closure([path], limit=150)):
                yield path

    def definitions(self, path: str) -> Iterator[tuple[str, ast.FunctionDef]]:
        module = self.tree.parse(path)
        for statement in module.body if module else ():
            if isinstance(statement, ast.FunctionDef):
                yield statement.name, statement
            elif isinstance(statement, ast.ClassDef):
                methods = (member for member in statement.body if isinstance(member, ast.FunctionDef))
                yield from ((f"{statement.name}.{method.name}", method) for method in methods)

    def function_at(self, path: str, line: int) -> Entry | None:
        for name, node in self.definitions(path):
            if node.lineno <= line <= (node.end_lineno or 0):
                return Entry("function", path, name, budget=60_000)
        return None

    def _bodies(self, path: str) -> list[tuple[str, ast.FunctionDef, str]]:
        lines = self.tree.lines(path)
        return [(name, node, "\n".join(lines[node.lineno : node.end_lineno])) for name, node in self.definitions(path)]

    @cached_property
    def _updaters(self) -> set[str]:
        """The names of the functions that call backward."""
        bodies = (body for path in self.training_files[:12] for body in self._bodies(path))
        return {node.name for _, node, text in bodies if _CALLS_BACKWARD.search(text) and node.name != "backward"}

    def updating_files(self) -> list[str]:
        """The files that call backward, then those that call a helper which does more than once."""
        helpers = [f"{name}(" for name in self._updaters if "_" in name and not name.startswith("__")]
        users = [path for path in self.tree.python_paths if any(self.tree.text(path).count(h) > 1 for h in helpers)]
        return list(dict.fromkeys((*self.training_files[:12], *sorted(users, key=self._promise)[:8])))

    def training_functions(self, path: str) -> Iterator[tuple[Entry, ast.FunctionDef]]:
        """Functions that call backward, and those that call them. Callers come first: they order the updates."""
        counted = [
            (sum(text.count(f"{other}(") for other in self._updaters if other != node.name), name, node, text)
            for name, node, text in self._bodies(path)
        ]
        for calls, name, node, text in sorted(counted, key=lambda item: -item[0]):
            if calls or (_CALLS_BACKWARD.search(text) and "ctx" not in text):
                yield Entry("function", path, name, budget=30_000), node

    def model_files(self, reached: dict[str, int]) -> list[str]:
        def promise(path: str) -> tuple[int, bool, bool, int, bool, int, int]:
            near, suspect = self._nearness(path), suspicion(self.tree.text(path), self.context.activation)
            return (
                -self.mentions(path),
                suspect < 2 or not self.context.activation,
                path not in reached,
                -near,
                is_sideshow(path),
                -suspect,
                reached.get(path, 0),
            )

        texts = ((path, self.tree.text(path)) for path in self.tree.python_paths)
        files = [path for path, text in texts if ("torch" in text or "nn." in text) and _is_model_file(text)]
        files = [path for path in files if not self._is_for_another_framework(path)]
        return sorted(files, key=promise)

    def writing_classes(self, path: str, layers: bool) -> Iterator[tuple[Entry, list[ast.FunctionDef]]]:
        """The classes that write in place themselves, with a budget that suits a single block.

        `layers` selects those with a `forward`, or else the rest, such as trainers and agents.
        """
        lines = self.tree.lines(path)

        def doubt(found: tuple[Entry, list[ast.FunctionDef]]) -> int:
            texts = ("\n".join(lines[method.lineno : method.end_lineno]) for method in found[1])
            return -max(suspicion(text, self.context.activation) // 2 for text in texts)

        classes = (found for found in self.model_entries(path) if found[0].kind == "class")
        wanted = (found for found in classes if layers == any(method.name == "forward" for method in found[1]))
        writing = [found for found in wanted if any(may_write(method, flags=False) for method in found[1])]
        for entry, code in sorted(writing, key=doubt):
            yield replace(entry, budget=6_000), code

    def class_at(self, path: str, line: int) -> Entry | None:
        function = self.function_at(path, line)
        if function is None or "." not in function.name:
            return None
        return Entry("class", path, function.name.partition(".")[0], costs.SHIPPED, budget=3_000)

    def model_entries(self, path: str) -> Iterator[tuple[Entry, list[ast.FunctionDef]]]:
        """A file's classes, outer ones first, then its writing functions; each with the code that it would cover."""
        module = self.tree.parse(path)
        body = module.body if module else []
        for statement in reversed(body):
            if isinstance(statement, ast.ClassDef):
                methods = [member for member in statement.body if isinstance(member, ast.FunctionDef)]
                main = [m for m in methods if m.name in ("forward", "__call__", "training_step")]
                if main or statement.bases:
                    writing = [m for m in methods if not m.name.startswith("__") and m not in main and may_write(m)]
                    if main or writing or any(m.name == "__init__" for m in methods):
                        entry = Entry("class", path, statement.name, costs.OVERRIDE, budget=25_000)
                        yield entry, main + writing or methods[:1]
        for statement in body:
            if isinstance(statement, ast.FunctionDef) and may_write(statement):
                yield Entry("function", path, statement.name, costs.OVERRIDE, budget=5_000), [statement]


def _is_model_file(text: str) -> bool:
    return "def forward" in text or (("loss" in text or "Module" in text) and bool(MAY_WRITE.search(text)))
