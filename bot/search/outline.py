"""What the text of a repository says without being parsed: who imports whom, who calls what, and what trains."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from functools import cache, cached_property
from typing import Final

from bot import limits
from bot.engine.codebase import Codebase, shared_folders

# Every branch starts with a literal, which lets the search skip to the next quote or `#`.
COMMENT_OR_STRING: Final = re.compile(
    "|".join(
        [
            r"#[^\n]*",
            *(rf"{q * 3}[^{q}\\]*+(?:(?:\\.|{q}(?!{q * 2}))[^{q}\\]*+)*+{q * 3}" for q in "\"'"),
            *(rf"{q}[^{q}\\\n]*+(?:\\.[^{q}\\\n]*+)*+{q}" for q in "\"'"),
        ]
    ),
    re.DOTALL,
)
_IMPORT: Final = re.compile(r"\n[ \t]*+(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*\)|.*)|import[ \t]+([\w.]+))")
_IMPORTS_BY_NAME: Final = ("import_module(", "__import__(", "exec(", "load_source(", "from_file_location(", "hydra")
_DEFINITION: Final = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
_PUNCTUATION: Final = str.maketrans(dict.fromkeys('()[]{},.=:*+-/%@<>~&|;\\"!', " "))
_FEW_NAMES: Final = 12  # for more, splitting a file into words is quicker than searching for each
_TOP_LEVEL: Final = re.compile(r"\n(?:class|def) +(\w+)")
_NO_USE_BEHIND: Final = re.compile(r"(?<=\w)|(?<=def )|(?<=class )|(?<=super\()")
_USE_AHEAD: Final = re.compile(r"[(,)\n]|\.apply\b")
_MAIN_GUARD: Final = re.compile(r"\nif\s*\(?\s*__name__")
_BACKWARD: Final = re.compile(r"backward\((?:(?<=\.backward\()|(?<=manual_backward\())")
_DDP_NAMES: Final = ("DistributedDataParallel", "DDP")
# These libraries own the training loop, and start it with one of a few methods.
_TRAINER_LIBRARIES: Final = ("lightning", "transformers", "ignite", "from mm", "import mm", "detectron2", "fastai")
_STARTS: Final = (".fit(", ".train(", ".run(", "train_detector(", "train_segmentor(", "train_model(")
_STARTS_TRAINER: Final = re.compile("|".join(map(re.escape, _STARTS)))
_OTHER_FRAMEWORK: Final = re.compile(
    r"\n(?:import|from) (?:mxnet|chainer|paddle|mindspore|jittor|keras|megengine|tensorflow|jax)\b"
)


def _blanked(match: re.Match[str]) -> str:
    text = match[0]
    return "" if text[0] == "#" else '""' + "\n" * text.count("\n")


class Outline:
    def __init__(self, codebase: Codebase) -> None:
        self.codebase, self.tree = codebase, codebase.tree
        self.code = cache(self._code)
        self.lines = cache(self._lines)
        self.imported_by = cache(self._imported_by)
        self.is_test = cache(self._is_test)
        self.is_for_another_framework = cache(self._is_for_another_framework)
        self.is_script = cache(self._is_script)
        self._training_lines = cache(self._find_training_lines)
        self._lines_using = cache(self._find_uses)
        self._head = cache(self._find_head)
        self._holders = cache(self._find_holders)
        self._lookups = 0
        self._words = cache(self._find_words)
        self.trainers = cache(self._trainers)
        self.goal_lines = cache(self._goal_lines)

    def _code(self, path: str) -> str:
        """The text without comments, and with empty strings. It starts with a line break, so breaks count lines."""
        text = self.tree.text(path)
        return "\n" + COMMENT_OR_STRING.sub(_blanked, "\n".join(self.tree.lines(path)) if "\r" in text else text)

    def _lines(self, path: str) -> list[str]:
        """Indexed by line number."""
        return self.code(path).split("\n")

    def matching_lines(self, path: str, pattern: re.Pattern[str]) -> list[int]:
        code, line, position, found = self.code(path), 0, 0, []
        for match in pattern.finditer(code):
            line, position = line + code.count("\n", position, match.start()), match.start()
            found.append(line)
        return found

    def enclosing(self, path: str, line: int) -> list[str]:
        """The names of the classes and functions round a line, outermost first."""
        names = []
        while line := self._head(path, line):
            names += [match[1]] if (match := _DEFINITION.match(self.lines(path)[line])) else []
        return names[::-1]

    def _find_head(self, path: str, line: int) -> int:
        """The nearest line above that is indented less, or 0."""
        lines = self.lines(path)
        indent = len(lines[line]) - len(lines[line].lstrip())
        for above in range(line - 1, 0, -1) if indent else ():
            if (code := lines[above][:indent].lstrip()) and code[0] != ")":
                return above
        return 0

    def uses(self, name: str, home: str) -> Iterator[tuple[str, int]]:
        """The lines that call, derive from or hand on what a file defines under this name, the nearest first."""
        paths = self._holders(name)
        namesakes = {path for path, one in self.definitions.get(name.lower(), ()) if one == name}
        for path in sorted(paths, key=lambda path: (path != home, -shared_folders(path, home))):
            if path == home or not (home in namesakes and path in namesakes):
                yield from ((path, line) for line in self._lines_using(path, name))

    def _find_holders(self, name: str) -> list[str]:
        self._lookups += 1
        holder: Callable[[str], Container[str]] = self._words if self._lookups > _FEW_NAMES * 3 else self.tree.text
        return [path for path in self.tree.python_paths if name in holder(path) and not self.is_test(path)]

    @cached_property
    def definitions(self) -> dict[str, list[tuple[str, str]]]:
        """Path and name of the classes and functions at the top of each file, by their name in lower case."""
        found: dict[str, list[tuple[str, str]]] = {}
        for path in self.tree.python_paths:
            for name in dict.fromkeys(_TOP_LEVEL.findall("\n" + self.tree.text(path))):
                found.setdefault(name.lower(), []).append((path, name))
        return found

    def _is_test(self, path: str) -> bool:
        text = self.tree.text(path)
        return "import pytest" in text or "import unittest" in text or "from unittest" in text

    def _is_for_another_framework(self, path: str) -> bool:
        text = "\n" + self.tree.text(path)
        return "import torch" not in text and "from torch" not in text and bool(_OTHER_FRAMEWORK.search(text))

    def _is_script(self, path: str) -> bool:
        """It has a main guard, or its top level leads to training."""
        if path.endswith(".ipynb") or _MAIN_GUARD.search("\n" + self.tree.text(path)):
            return True
        return any(not self.enclosing(path, line) for line in self.goal_lines(self.trainers(""), path))

    def _imported_by(self, path: str) -> list[str]:
        text = self.tree.text(path)
        dotted: list[str] = re.findall(r"import_module\(f?['\"]([\w.]+)['\"]", text)
        for source, names, plain in _IMPORT.findall("\n" + text):
            module = source or plain
            dotted += [module, *(f"{module}{'.' * (module[-1] != '.')}{n}" for n in re.findall(r"\w+", names)[:24])]
        targets = (self._resolve(name, path) for name in dict.fromkeys(dotted))
        return [target for target in dict.fromkeys(targets) if target and target in self.tree]

    def _resolve(self, dotted: str, importer: str) -> str | None:
        name = dotted.lstrip(".")
        if name == dotted:
            return self.codebase.resolve(name, importer, "")
        folder = importer
        for _ in range(len(dotted) - len(name)):
            folder = posixpath.dirname(folder)
        return self.codebase.module_at(posixpath.join(folder, *name.split(".")).rstrip("/"))

    def closure(self, roots: Iterable[str], limit: int = limits.IMPORTED_FILES) -> dict[str, int]:
        """The files that the roots import, with their distance."""
        distances = dict.fromkeys(roots, 0)
        queue = list(distances)
        for path in queue:
            package = posixpath.join(posixpath.dirname(path), "__init__.py")
            for target in (*self.imported_by(path), package) if len(queue) < limit else ():
                if target not in distances and target in self.tree:
                    distances[target] = distances[path] + 1
                    queue.append(target)
        return distances

    def imports_by_name(self, path: str) -> bool:
        text = self.tree.text(path)
        return any(sign in text for sign in _IMPORTS_BY_NAME)

    @cached_property
    def training_files(self) -> list[str]:
        """Those that call backward, or start a library's training loop."""
        return [path for path in self.tree.python_paths if self._training_lines(path)]

    def backward_lines(self, path: str) -> list[int]:
        """Not those by which the `backward` of a custom Function hands its work on."""
        found = self.matching_lines(path, _BACKWARD) if "backward(" in self.tree.text(path) else []
        is_custom = "def backward(ctx" in self.tree.text(path)
        return [line for line in found if not is_custom or self.enclosing(path, line)[-1:] != ["backward"]]

    def _find_training_lines(self, path: str) -> list[int]:
        text = self.tree.text(path)
        may_start = any(map(text.__contains__, _STARTS)) and any(map(text.__contains__, _TRAINER_LIBRARIES))
        return self.backward_lines(path) or (self.matching_lines(path, _STARTS_TRAINER) if may_start else [])

    def ddp_lines(self, path: str) -> list[int]:
        names = (name for name in _DDP_NAMES if f"{name}(" in self.tree.text(path))
        return [
            line for name in names for line in self.matching_lines(path, re.compile(rf"{name}\((?<!class {name}\()"))
        ]

    def _lines_that_use(self, path: str, names: Collection[str]) -> list[int]:
        words = self._words(path) if len(names) > _FEW_NAMES else self.tree.text(path)
        return [line for name in names if name in words for line in self._lines_using(path, name)]

    def _find_words(self, path: str) -> frozenset[str]:
        return frozenset(map(sys.intern, set(self.code(path).translate(_PUNCTUATION).split())))

    def _find_uses(self, path: str, name: str) -> list[int]:
        """A function that is handed to a launcher is not called in the text, so a bare name counts too."""
        code, found, line, counted = self.code(path), [], 0, 0
        start = code.find(name)
        while start >= 0:  # a pattern for each name would take longer to compile than to run
            if _USE_AHEAD.match(code, start + len(name)) and not _NO_USE_BEHIND.match(code, start):
                line, counted = line + code.count("\n", counted, start), start
                found.append(line)
            start = code.find(name, start + len(name))
        return [line for line in found if "import " not in self.lines(path)[line] and not self._is_listed(path, line)]

    def _is_listed(self, path: str, line: int) -> bool:
        """A name on a line of its own, as in a long import."""
        return self.lines(path)[line].strip(" \t,)").isidentifier()

    def _trainers(self, script: str) -> frozenset[str]:
        """The names of what does the training or leads to it, by a call graph that goes by names."""
        nearest = sorted(self.training_files, key=lambda path: (self.is_test(path), -shared_folders(path, script)))
        imported = self.closure([script], limits.GOAL_FILES) if script else {}
        files = dict.fromkeys((*imported, *nearest[: limits.GOAL_FILES // 4]))
        lines = {path: [*self._training_lines(path), *self.ddp_lines(path)] for path in files}
        names: set[str] = set()
        for _ in range(limits.TRAINING_CALL_LEVELS):
            stacks = (self.enclosing(path, line) for path, found in lines.items() for line in found)
            new = {stack[0] if stack[-1].startswith("__") else stack[-1] for stack in stacks if stack} - names
            names |= new
            lines = {path: self._lines_that_use(path, new) for path in files if new}
        return frozenset(names)

    def _goal_lines(self, trainers: frozenset[str], path: str) -> list[int]:
        return sorted({*self._training_lines(path), *self.ddp_lines(path), *self._lines_that_use(path, trainers)})
