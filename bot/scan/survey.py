"""Runs every entry point that can lead to the scanned files."""

from __future__ import annotations

import ast
import gc
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final

from bot.analysis import costs
from bot.analysis.context import Context
from bot.analysis.entries import Entries, is_sideshow
from bot.analysis.events import Trace
from bot.analysis.hazards import Hazard, find_hazards
from bot.analysis.interpreter import Entry, Interpreter
from bot.analysis.repository import Codebase
from bot.model.scan import Options
from bot.source import SourceTree

_SCRIPT_STEPS: Final = 2_000_000
_CONFIG_STEPS: Final = 2_000_000
_UNRELATED_SCRIPTS: Final = 3  # they may still reach a scanned file through a name in a config
_STEPS_BETWEEN_COLLECTIONS: Final = 50_000
_DEFINED: Final = re.compile(r"^(?:class|def) (\w+)", re.MULTILINE)
_WORD: Final = re.compile(r"\w+")

Visit = Callable[[Entry, list[Hazard]], None]


def trace_of(tree: SourceTree, entry: Entry, options: Options) -> Trace:
    return Interpreter(Codebase(tree), Context((options.torch,))).run(entry)


class Survey:
    def __init__(self, tree: SourceTree, options: Options, visit: Visit, progress: Callable[[str], None]) -> None:
        self._tree, self._options, self._visit, self._progress = tree, options, visit, progress
        self._codebase, self._context = Codebase(tree), Context((options.torch,))
        self._entries = Entries(self._codebase, self._context)
        self._entered: set[ast.AST] = set()
        self._steps = self._collected_at = 0
        self._exhausted: set[tuple[str, str]] = set()
        self.files = [path for path in tree.python_paths if options.covers(path)]
        self._scanned = frozenset(self.files)
        self.limits: list[str] = []

    def run(self) -> None:
        if not self.files:
            return
        self._run_configs(self._run_scripts())
        updating = dict.fromkeys((*self._entries.updating_files(), *self._entries.training_files))
        for path in filter(self._is_related, updating):
            for entry, node in self._entries.training_functions(path):
                if node not in self._entered:
                    self._run([entry])
        for path in self._model_files():
            self._run([entry for entry, _ in self._entries.model_entries(path)])
        if count := len(self._exhausted):
            self.limits.append(f"The step budget ran out before the end of {count} of the entry points.")

    def _run(self, entries: list[Entry]) -> tuple[int, int]:
        """Returns how many lines called backward, and how many config files a script could be given."""
        if self._steps - self._collected_at > _STEPS_BETWEEN_COLLECTIONS and not gc.isenabled():
            self._collected_at = self._steps
            gc.collect(1)  # traces are cyclic; syntax trees survive into the generation that this leaves alone
        # A new one for each file, so that a finding does not depend on what else is scanned.
        interpreter = Interpreter(self._codebase, self._context)
        losses: set[tuple[str, int]] = set()
        for entry in entries:
            self._progress(f"Reading {entry.path}")
            entry = replace(entry, tolerance=costs.OVERRIDE if self._options.unproven else costs.SHIPPED)
            trace = interpreter.run(entry)
            self._steps += trace.steps
            losses |= {backward.site.key for backward in trace.backwards}
            if trace.exhausted:
                self._exhausted.add((entry.path, entry.name))
            self._visit(entry, find_hazards(trace))
        self._entered |= interpreter.entered
        return len(losses), interpreter.config_count

    def _is_related(self, path: str) -> bool:
        return path in self._scanned or not self._scanned.isdisjoint(self._entries.closure([path]))

    def _model_files(self) -> list[str]:
        """The scanned ones, their users, and the users of those. Imports say little: `__init__` imports everything."""
        files, text = self._entries.model_files({}), self._tree.text
        chosen = set(self._scanned)
        for _ in range(2):
            if others := [path for path in files if path not in chosen]:
                names = {name for path in chosen for name in _DEFINED.findall(text(path))}
                chosen.update(path for path in others if not names.isdisjoint(_WORD.findall(text(path))))
        return [path for path in files if path in chosen]

    def _scripts(self) -> Iterator[str]:
        likely = list(self._entries.likely_scripts())
        training = set(self._entries.training_files)
        others = (path for path in self._tree.python_paths if path not in likely and self._entries.is_script(path))
        unrelated = 0
        for path in (*likely, *(path for path in others if not training.isdisjoint(self._entries.closure([path], 20)))):
            if self._is_related(path) or (unrelated := unrelated + 1) <= _UNRELATED_SCRIPTS:
                yield path

    def _run_scripts(self) -> list[Entry]:
        """Returns the runs with each script's other config files."""
        again: list[Entry] = []
        for done, path in enumerate(self._scripts()):
            if self._steps > _SCRIPT_STEPS:
                self.limits.append(f"Only the first {done} training scripts were followed.")
                break
            losses, configs = self._run([Entry("script", path)])
            if losses or not is_sideshow(path):
                # Two rounds of every loss show what a config changes.
                ranks = range(1, configs)
                again += [Entry("script", path, config_rank=rank, backwards=2 * losses or None) for rank in ranks]
        return sorted(again, key=lambda entry: entry.config_rank)

    def _run_configs(self, runs: list[Entry]) -> None:
        limit = self._steps + _CONFIG_STEPS
        for done, entry in enumerate(runs):
            if self._steps > limit:
                self.limits.append(f"Only {done} of {len(runs)} other pairs of a script and a config were followed.")
                return
            self._run([entry])
