"""Chooses entry points, from those that the report points at to the whole codebase, until the answer is clear."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Final

from bot.analysis import costs
from bot.analysis.context import Context
from bot.analysis.entries import Entries, is_sideshow
from bot.analysis.events import Trace
from bot.analysis.hazards import Hazard, find_hazards
from bot.analysis.interpreter import Entry, Interpreter
from bot.analysis.repository import Codebase, shared_folders
from bot.analysis.writers import writes_in_forward
from bot.diagnosis.pasted import is_quoted
from bot.diagnosis.ranking import CONTRADICTION, IN_TRAINING_LOOP, Candidate, passes_through, weigh
from bot.diagnosis.setting import Setting
from bot.model.report import PASTED, Report
from bot.source import SourceTree

_ONE_SCRIPT_STEPS: Final = 80_000
_SCRIPT_STEPS: Final = 85_000
_MAX_SCRIPTS: Final = 40
_RIVAL_SCRIPTS: Final = 12
_RIVAL_STEPS: Final = 20_000
_FUNCTION_STEPS: Final = 40_000
_LAYER_STEPS: Final = 45_000
_MODEL_STEPS: Final = 40_000
_TWIN_FILES: Final = 40
_OPTION_STEPS: Final = 60_000
# Whatever the earlier stages have used, a later one gets a quarter of its own steps. Beyond that it stops at these.
_END_OF_SCRIPTS: Final = 110_000
_END_OF_FUNCTIONS: Final = 130_000
_END_OF_MODELS: Final = 170_000
_CHARACTERS_PER_STEP: Final = 15  # parsing costs time too


_Definitions = Iterator[tuple[Entry, list[ast.FunctionDef]]]


def _has_answer(candidates: list[Candidate], slack: float = 0.0) -> bool:
    """Some hazard fits the message and needs little to be assumed."""
    return any(
        (one.evidence.against <= 0.5 + slack and one.hazard.cost + one.remoteness <= 1.1 + slack)
        or (one.evidence.against <= 0.5 and one.penalty < -1)
        for one in candidates
    )


def _distance_from_training(trace: Trace) -> int:
    """A script that stopped short of everything may only have lacked an option; one that ran a model is inference."""
    if trace.backwards:
        return 0 if trace.forwards else 1
    return 2 if trace.exhausted or (trace.pruned and not trace.forwards) else 3 if trace.forwards else 4


class Search:
    def __init__(self, tree: SourceTree, report: Report, setting: Setting) -> None:
        self.tree, self.report, self.setting = tree, report, setting
        codebase = Codebase(tree)
        self.interpreter = Interpreter(codebase, setting.context)
        self.entries = Entries(codebase, setting.context)
        self.candidates: list[Candidate] = []
        self.hazards: dict[Trace, list[Hazard]] = {}
        self.scripts: list[tuple[Entry, float, Trace, int]] = []
        self.contexts: dict[Trace, Context] = {}
        self._parsed: set[str] = set()
        self.steps = 0
        self.is_partial = False

    def _weigh(self, hazards: list[Hazard], entry: Entry, remoteness: float) -> list[Candidate]:
        weighed = (weigh(hazard, entry, remoteness, self.report, self.setting) for hazard in hazards)
        return [candidate for candidate in weighed if candidate.evidence.against < CONTRADICTION]

    def run(self, entry: Entry, remoteness: float, context: Context | None = None) -> Trace:
        def is_settled(trace: Trace) -> bool:
            return _has_answer(self._weigh(find_hazards(trace), entry, 0.0))

        interpreter = Interpreter(self.entries.codebase, context) if context else self.interpreter
        trace = interpreter.run(entry, is_settled)
        self.steps += trace.steps
        if hazards := find_hazards(trace):
            self.hazards[trace], self.contexts[trace] = hazards, interpreter.context
            self.candidates += self._weigh(hazards, entry, remoteness)
        return trace

    def _limit(self, steps: int, end: int) -> int:
        return max(min(self.steps + steps, end), self.steps + steps // 4)

    def has_answer(self, slack: float = 0.0) -> bool:
        # A backward in the reporter's own code counts this much against every candidate alike.
        return _has_answer(self.candidates, slack + 0.5 * self.setting.backward_is_foreign)

    def _is_tied(self) -> bool:
        best = min(one.penalty for one in self.candidates)
        return len({one.key for one in self.candidates if one.penalty < best + 0.2}) > 1

    def explore(self) -> list[Candidate]:
        if PASTED in self.tree:
            self._pasted_code()
        named = [] if self.has_answer() else self.entries.named_scripts()
        for path in named:
            self._run_script(path, 0.0)
        for path in named:
            self._other_commands(path)
        if not self.has_answer():
            self._traceback_functions()
        is_foreign = self.setting.backward_is_foreign
        # A function on its own does not know which options its script gives it.
        is_open = not self.has_answer() or (not self.scripts and self._is_tied())
        if is_open and not is_foreign and not (named and self.setting.backward_frames):
            self._likely_scripts(named)
        for entry in () if self.has_answer() else self.entries.named_classes():
            self.run(entry, 0.3)
            if not self.has_answer():
                self.run(replace(entry, tolerance=costs.OVERRIDE, budget=30_000), 0.3)
        if not self.has_answer() and is_foreign:
            self._likely_scripts(named)
        if not self.has_answer():
            self._other_options()
        if not self.has_answer():
            self._training_functions()
        if not self.has_answer():
            self._models()
        elif (best := min(self.candidates, key=lambda one: one.penalty)).hazard.kind not in IN_TRAINING_LOOP:
            self._twins(best)
        return sorted(self.candidates, key=lambda candidate: round(candidate.penalty, 1))

    def _pasted_code(self) -> None:
        self.run(Entry("script", PASTED, tolerance=costs.LIKELY), 0.0)
        definitions = [(entry, [node]) for entry, node in self.entries.training_functions(PASTED)]
        for entry, code in (*definitions, *self.entries.model_entries(PASTED))[:20]:
            if not self.interpreter.entered.issuperset(code):
                self.run(entry, 0.1)
        self.candidates = [
            one
            for one in self.candidates
            if one.hazard.write.site.path != PASTED or not is_quoted(self.tree, one.hazard)
        ]

    def _other_commands(self, script: str) -> None:
        """People give the command that works beside the one that fails."""
        for command in self.setting.context.commands_of(script)[1:3]:
            if not self.has_answer():
                self._run_script(script, 0.0, command)

    def _run_script(self, path: str, remoteness: float, command: tuple[str, ...] = ()) -> None:
        budget = max(min(_ONE_SCRIPT_STEPS, _END_OF_SCRIPTS - self.steps), _ONE_SCRIPT_STEPS // 4)
        entry = Entry("script", path, tolerance=costs.LIKELY, command=command, budget=budget)
        trace = self.run(entry, remoteness)
        self.is_partial |= trace.exhausted
        self.scripts.append((entry, remoteness, trace, self.interpreter.config_count))

    def _likely_scripts(self, named: list[str]) -> None:
        limit = self._limit(_SCRIPT_STEPS, _END_OF_SCRIPTS)
        scripts = (path for path in self.entries.likely_scripts() if path not in named)
        for position, path in enumerate(islice(scripts, _MAX_SCRIPTS)):
            # Once there is an answer, other scripts are only a look for rivals.
            is_enough = self.steps > _RIVAL_STEPS or position >= _RIVAL_SCRIPTS or is_sideshow(path)
            if self.steps > limit or (is_enough and self.has_answer()):
                break
            is_mentioned = self.entries.affinity(path) > 0
            self._run_script(path, (0.1 if is_mentioned else 0.3) + min(0.1 * position, 0.4) + 0.2 * bool(named))

    def _reached_the_backward(self) -> bool:
        frame = self.setting.backward_frames[-1]
        return any(
            backward.parameters and passes_through(backward.site, frame)
            for _, _, trace, _ in self.scripts
            for backward in trace.backwards
        )

    def _traceback_functions(self) -> None:
        if self.setting.backward_is_ours and self._reached_the_backward():
            return
        for frame in (*self.setting.backward_frames[::-1][:3], *self.setting.forward_frames[::-1][:2]):
            entry = self.entries.function_at(frame.path, frame.line)
            if entry is not None and not self.has_answer():
                self.run(entry, 0.2)

    def _shipped_commands(self, script: str) -> list[tuple[str, ...]]:
        """How the repository's shell scripts start this one, unless the reporter says how they did."""
        if len(self.setting.context.command_for(script)) > 1:
            return []
        name = script.rpartition("/")[2]
        commands = self.entries.codebase.shipped_commands
        own = [command for command in commands if command[0].rpartition("/")[2] == name and len(command) > 1]
        return sorted(own, key=lambda command: -self.entries.mentions(" ".join(command[1:])))

    def _other_options(self) -> None:
        limit = self._limit(_OPTION_STEPS, _END_OF_SCRIPTS)
        trained = sorted(self.scripts, key=lambda script: _distance_from_training(script[2]))[:3]
        if not trained:
            return
        first, first_remoteness, first_trace, config_count = trained[0]
        configs = [
            (replace(first, config_rank=rank), first_remoteness + 0.2) for rank in range(1, min(config_count, 6))
        ]
        options = [
            (replace(entry, tolerance=costs.OVERRIDE), far)
            for entry, far, trace, _ in trained
            if trace.pruned and not trace.exhausted
        ]
        commands = [(replace(first, command=one), first_remoteness + 0.1) for one in self._shipped_commands(first.path)]
        tries = (*commands[:1], *configs[:1], *options[:1], *commands[1:3], *configs[1:], *options[1:])
        if len(self.setting.context.sizes) == 1:  # a vector is most often a buffer, which only a switch exposes to DDP
            tries = (*options[:1], *(one for one in tries if one not in options[:1]))
        same_runs = 0
        for entry, remoteness in tries:
            # Two configs that change nothing show that the script does not build its model from them.
            if self.steps < limit and not self.has_answer(slack=0.4) and not (entry.config_rank and same_runs > 1):
                budget = min(entry.budget, max(limit - self.steps, first_trace.steps) + _OPTION_STEPS // 4)
                trace = self.run(replace(entry, budget=budget), remoteness)
                same_runs += bool(entry.config_rank) and trace.steps == first_trace.steps

    def _training_functions(self) -> None:
        limit = self._limit(_FUNCTION_STEPS // (1 if self.setting.context.blames_state else 3), _END_OF_FUNCTIONS)
        if self.setting.backward_is_ours or self.setting.backward_is_foreign:
            return
        functions = (found for path in self.entries.updating_files() for found in self.entries.training_functions(path))
        for position, (entry, node) in enumerate(functions):
            if self.steps > limit:
                return
            if node not in self.interpreter.entered or not self._trained():
                entry = replace(entry, budget=min(entry.budget, limit - self.steps + 5_000))
                self.run(entry, 0.7 + min(0.02 * position, 0.3) - 0.3 * bool(self.entries.mentions(entry.path)))

    def _trained(self) -> bool:
        """Some script was followed as far as a real update."""
        return any(update.parameters for _, _, trace, _ in self.scripts for update in trace.updates)

    def _models(self) -> None:
        """Blocks that write come first, as they are small. Then their callers, then every other model."""
        roots = [entry.path for entry, *_ in self.scripts] + self.entries.anchors
        reached = self.entries.closure(roots) | dict.fromkeys(self.interpreter.imported, 0)
        remoteness = {
            path: (0.9 if path in reached or not roots else 1.5)
            - 0.4 * bool(self.entries.mentions(path) or path in self.entries.anchors)
            for path in self.entries.model_files(reached)
        }
        with_layers = {path: far for path, far in remoteness.items() if writes_in_forward(self.tree.text(path))}
        self._run_models(with_layers, partial(self.entries.writing_classes, layers=True), _LAYER_STEPS)
        if not self.has_answer():
            self._run_models(remoteness, partial(self.entries.writing_classes, layers=False), _LAYER_STEPS // 3)
        if not self.has_answer():
            self._callers_of_suspects()
        if not self.has_answer():
            self._run_models(remoteness, self.entries.model_entries, _MODEL_STEPS)

    def _run_models(self, remoteness: dict[str, float], entries_in: Callable[[str], _Definitions], steps: int) -> None:
        limit, covered = self._limit(steps, _END_OF_MODELS), set[ast.AST]()
        for path, far in remoteness.items():
            if self.steps > limit:
                self.is_partial = True
                return
            if path not in self.interpreter.imported and path not in self._parsed:
                self._parsed.add(path)
                self.steps += len(self.tree.text(path)) // _CHARACTERS_PER_STEP
            for entry, code in entries_in(path):
                # A script ran a class with one set of options; on its own it is run with the others too.
                seen = covered if entry.kind == "class" else self.interpreter.entered
                if not seen.issuperset(code) and self.steps <= limit:
                    # Most plain functions, such as plotting and decoding, never see a tensor that needs a gradient.
                    is_utility = entry.kind == "function" and "loss" not in entry.name.lower()
                    entry = replace(entry, budget=min(entry.budget, limit - self.steps + 6_000))
                    self.run(entry, far + 0.8 * is_utility - 0.3 * bool(self.entries.mentions(entry.name)))
                    covered |= self.interpreter.last_entered

    def _callers_of_suspects(self) -> None:
        """A class that writes its argument is at fault if some configuration hands it a saved tensor."""
        ranked = sorted(self.candidates, key=lambda candidate: candidate.penalty)
        writers = (one.entry.name for one in ranked if one.hazard.save.op == "unseen" and one.evidence.against < 1)
        trained = [
            entry if trace.forwards else replace(entry, tolerance=costs.OVERRIDE)
            for entry, _, trace, _ in self.scripts
            if (trace.forwards or trace.pruned) and trace.steps < 30_000
        ][:1]
        for name in list(dict.fromkeys(filter(None, writers)))[:2]:
            context = replace(self.setting.context, suspects=(name,), words=self.report.words | {name.lower()})
            for entry in trained:  # even if the first is borne out, since the second may be as well
                self.run(replace(entry, budget=30_000), 0.6, context)

    def _twins(self, best: Candidate) -> None:
        """The same statement elsewhere is the same fault only if its own class shows it."""
        site = best.hazard.write.site
        text = self.tree.lines(site.path)[site.line - 1].partition("#")[0].strip()
        nearby = sorted(self.tree.python_paths, key=lambda path: (path != site.path, -shared_folders(path, site.path)))
        places = [
            (path, number)
            for path in nearby[:_TWIN_FILES]
            if text in self.tree.text(path)
            for number, line in enumerate(self.tree.lines(path), 1)
            if line.partition("#")[0].strip() == text and (path, number) != site.key
        ]
        for entry in dict.fromkeys(self.entries.class_at(*place) for place in places[:3]):
            if entry is not None:
                self.run(entry, best.remoteness + 1.0)
