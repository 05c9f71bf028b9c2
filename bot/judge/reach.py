"""How likely it is that the reporter's run gets to a file or a definition."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from typing import Final

from bot import limits
from bot.autograd.ops import node_stem
from bot.engine.codebase import shared_folders
from bot.engine.sites import Site
from bot.judge import evidence as signs
from bot.judge.clues import Clues
from bot.judge.evidence import Sign
from bot.model.report import PASTED, ErrorMessage
from bot.search import scripts
from bot.search.entries import CALLED_AS_MODULE, Entry, definitions_in, enclosing
from bot.search.notes import Run
from bot.search.outline import Outline

# Words that any report uses, so that they single out no file or class.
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
_CALLED_OR_IMPORTED: Final = re.compile(r"(\w+)\(|(?:import |, )(\w+)(?=,|$)", re.MULTILINE)


def _words_of(name: str) -> set[str]:
    stem = re.sub(r"\.(py|ipynb)$", "", name).lower()
    return {*re.findall(r"[a-z0-9]+", stem), posixpath.basename(stem)} - _COMMON


class Reach:
    def __init__(self, outline: Outline, clues: Clues) -> None:
        self._outline, self._clues, self._tree = outline, clues, outline.tree
        frames = (frame.path for frame in (*clues.backward_frames, *clues.forward_frames))
        named = (*frames, *clues.context.files, *(path for path, _ in clues.lines))
        self.anchors = [path for path in dict.fromkeys(named) if path.endswith((".py", ".ipynb"))]
        self._named_configs = [path for path in clues.context.files if path not in self.anchors]
        self.started: set[str] = set()  # the scripts that were run, and the files that they needed
        self._trained: list[Run] = []
        self.of_file = cache(self._of_file)

    def see_script(self, run: Run) -> None:
        self.started |= run.files
        self._trained += [run] * bool(run.losses)

    def of_site(self, site: Site) -> Iterator[Sign]:
        """What the scripts' runs say about a write that was checked on its own."""
        entering = [run for run in self._trained if site.call.definition in run.functions]
        if entering and not any(site.statement in run.statements for run in entering):
            yield signs.BYPASSED
        elif (
            self._clues.backward_is_ours
            and site.path not in self.started
            and any(run.backwards for run in self._trained)
        ):
            yield signs.NOT_NEEDED

    def mentions(self, name: str) -> int:
        """How many distinctive words of a path or a name the report uses."""
        return sum(len(word) > 2 and word in self._clues.report.words for word in _words_of(name))

    @cached_property
    def named_scripts(self) -> list[str]:
        """The traceback's outermost file, else the scripts that the report names."""
        outline, clues = self._outline, self._clues
        outermost = [
            path
            for path, line in clues.context.hints.passed_lines[:1]
            if outline.is_script(path) or not enclosing(self._tree.parse(path), line)
        ]
        return outermost or [path for path in self.anchors if outline.is_script(path)][: limits.COMMANDS_PER_SCRIPT]

    @cached_property
    def named_definitions(self) -> list[tuple[str, str]]:
        """The classes and functions that the report calls by name. An ordinary word counts only as code."""
        report, error = self._clues.report, self._clues.report.error or ErrorMessage()
        code = "\n".join((*report.code, *(f"{span}(" for span in report.quoted)))
        spelled = {name for pair in _CALLED_OR_IMPORTED.findall(code) for name in pair}
        spelled |= {node_stem(node) for node in (error.grad_fn, report.anomaly_node) if node}
        if PASTED in self._tree:
            spelled -= {one.name for one in definitions_in(self._tree.parse(PASTED) or ast.Module([], []))}
        found = [
            (path, name)
            for word in sorted((report.words | {name.lower() for name in spelled}) - _COMMON)
            for path, name in self._outline.definitions.get(word, ())[: limits.NAMED_DEFINITIONS]
            if (name in spelled or re.search(r"[^_][A-Z\d_]", name)) and path != PASTED and self._uses_torch(path)
        ]
        found.sort(
            key=lambda one: (self._outline.is_test(one[0]), one[1] not in spelled, -len(one[1]), -self.mentions(one[0]))
        )
        return found[: limits.NAMED_DEFINITIONS]

    def _uses_torch(self, path: str) -> bool:
        return "torch" in self._tree.text(path) and not self._outline.is_for_another_framework(path)

    @cached_property
    def _folders_with_sizes(self) -> set[str]:
        odd = [str(size) for size in self._clues.context.sizes if size > 16 and size % 16]
        pattern = re.compile(rf"[=:] *(?:{'|'.join(odd)})\b(?!\.)")
        configs = (
            [path for path in self._tree.paths if path.endswith((".yaml", ".yml", ".conf", ".ini"))] if odd else []
        )
        return {posixpath.dirname(path) for path in configs[:1000] if pattern.search(self._tree.text(path))}

    def affinity(self, script: str) -> int:
        """How much the report points at a script: by its words, or by an odd size in the configs beside it."""
        folder = posixpath.dirname(script)
        return self.mentions(script) + (bool(folder) and folder in self._folders_with_sizes)

    def likely_scripts(self) -> Iterator[str]:
        outline = self._outline

        def promise(path: str) -> tuple[int, bool, float, int]:
            nearness = max((shared_folders(path, one) + 9 * (path == one) for one in self.anchors), default=0)
            appeal = self.affinity(path) + 1.5 * scripts.calls_a_trainer(outline, path)
            # Most faults in a training loop keep a graph for a second backward.
            appeal += 0.5 * (self._clues.context.blames_state and "retain_graph=True" in self._tree.text(path))
            return -nearness, outline.is_test(path), -appeal, path.count("/") * 100 + len(path)

        paths = [path for path in self._tree.python_paths if path not in self.named_scripts and outline.is_script(path)]
        wanted = [path for path, _ in self._clues.context.hints.passed_lines[-1:]]
        return scripts.training_scripts(outline, sorted(paths, key=promise)[: 4 * limits.SCRIPTS], wanted)

    @cached_property
    def _imported(self) -> Collection[str]:
        roots = [*self.anchors, *(path for path, _ in self.named_definitions), *[PASTED] * (PASTED in self._tree)]
        return self._outline.closure([*roots, *sorted(self.started)]).keys()

    @cached_property
    def _importable(self) -> Collection[str] | None:
        """All that the traceback's script can import, if that is in the repository and the text settles it."""
        frames = self._clues.backward_frames
        if not frames or frames[0].function != "<module>" or PASTED in self._tree:
            return None
        files = self._outline.closure([frame.path for frame in frames])
        is_open = len(files) >= limits.IMPORTED_FILES or any(map(self._outline.imports_by_name, files))
        return None if is_open else files.keys()

    def cannot_import(self, path: str) -> bool:
        return (
            self._importable is not None
            and path not in self._importable
            and path not in self.started
            and self.of_file(path) != (signs.NAMED_FILE,)
        )

    def _of_file(self, path: str) -> tuple[Sign, ...]:
        module = posixpath.basename(path).removesuffix(".py")
        is_beside = any(posixpath.dirname(path) == posixpath.dirname(one) != "" for one in self.named_scripts)
        is_configured = is_beside and any(f"{module}." in self._tree.text(one) for one in self._named_configs)
        if path in self.anchors or is_configured or any(path == one for one, _ in self.named_definitions):
            return (signs.NAMED_FILE,)
        is_open = self._clues.backward_is_foreign or not self.started  # their own script may import anything
        sign = signs.IMPORTED if is_open or is_beside or path in self._imported else signs.ELSEWHERE
        if self.mentions(posixpath.basename(path)):
            sign = signs.MENTIONED_FILE if sign is signs.IMPORTED else signs.IMPORTED
        return (sign, *[signs.IN_A_TEST] * self._outline.is_test(path))

    def of_script(self, path: str) -> tuple[Sign, ...]:
        if path == PASTED or path in self.named_scripts:
            return (signs.REPORTERS_OWN,)
        is_other = bool(self.named_scripts) or self._clues.backward_is_foreign
        sign = signs.MENTIONED_SCRIPT if self.affinity(path) else signs.LIKELY_SCRIPT
        return (sign, *[signs.NOT_THE_NAMED_SCRIPT] * is_other, *[signs.IN_A_TEST] * self._outline.is_test(path))

    def of_entry(self, entry: Entry, trains: bool) -> tuple[Sign, ...]:
        """`trains`: it calls backward itself."""
        if entry.kind == "script":
            is_other = (
                entry.config_rank
                or entry.wanted
                or (entry.command and entry.command not in self._clues.context.commands)
            )
            return (*self.of_script(entry.path), *[signs.OTHER_START] * bool(is_other))
        if entry.path == PASTED:
            return (signs.PASTED_DEFINITION,)
        frames = (*self._clues.backward_frames, *self._clues.forward_frames)
        if any(one.path == entry.path and entry.span[0] <= one.line <= entry.span[1] for one in frames):
            return (signs.IN_TRACEBACK,)
        outer, _, method = entry.name.partition(".")
        if (entry.path, outer) in self.named_definitions or (
            "_" in method.strip("_") and method.lower() in self._clues.report.words
        ):
            return (signs.NAMED_DEFINITION,)
        first, *rest = self.of_file(entry.path)
        if trains:
            return (min(first, signs.TRAINING_FUNCTION) if first is not signs.ELSEWHERE else signs.IMPORTED, *rest)
        is_helper = entry.kind != "class" and method not in CALLED_AS_MODULE
        return (first, *rest, *[signs.HELPER] * is_helper)
