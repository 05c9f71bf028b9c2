"""Steers the search by a report: what it points at comes first, and the search ends when nothing left can compete."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Final

from bot import limits
from bot.autograd.events import Trace
from bot.engine import costs
from bot.engine.codebase import shared_folders
from bot.faults.checkers import CHECKERS, AnyFault, faults_in
from bot.judge import evidence as signs
from bot.judge import prospects
from bot.judge.candidates import IN_TRAINING_LOOP, Candidate, is_quoted, weigh
from bot.judge.clues import Clues
from bot.judge.evidence import Sign
from bot.judge.frames import RepoFrame
from bot.judge.reach import Reach
from bot.judge.verdict import WORST_RIVAL, answers, horizon_of
from bot.model.kinds import Wording
from bot.model.outcomes import Coverage, Outcome, Ruling
from bot.model.report import PASTED, ErrorMessage
from bot.search import reasons, scripts
from bot.search.check import without_saves
from bot.search.entries import CALLED_AS_MODULE, Entry, definitions_in, enclosing, entries_at, entry_for, script
from bot.search.index import PossibleWrite
from bot.search.notes import Run
from bot.search.queue import Guide, Search
from bot.source import SourceTree

# Priorities are on the scale of the evidence: the least doubt that a fault found by the task can have.
_POINTED: Final = 0.1
_LATER_SCRIPT: Final = 0.05
_LAST_SCRIPT: Final = 0.7
_WRITES: Final = 0.72  # the scripts have shown by now which files are in use
_OTHER_STARTS: Final = 0.8
_WIDER_IF_IT_FITS: Final = 0.1
_CLOSE_HORIZON: Final = 1.3
_CONFIG: Final = re.compile(r"\.(?:ya?ml|json)$|(?i:conf|cfg)")
_WIDER: Final = 0.6
_AFTER_A_WRITE: Final = (Wording.MOVED_LEAF, Wording.BASE_WRITTEN)


def _weight(found: Iterable[Sign]) -> float:
    return sum(sign.weight for sign in found)


class Inquiry(Guide):
    def __init__(self, tree: SourceTree, clues: Clues, withdrawn: Container[tuple[str, int]] = ()) -> None:
        self.withdrawn = withdrawn  # lines that are no candidates, and so end no search
        self.tree, self.clues, self._error = tree, clues, clues.report.error or ErrorMessage()
        self.search = Search(tree, clues.context, self, limits.SEARCH_STEPS)
        self.reach = Reach(self.search.outline, clues)
        self.candidates: list[Candidate] = []
        self._horizon = math.inf
        self._wanted: set[str] = set()

    def _weigh(self, faults: list[AnyFault], entry: Entry) -> list[Candidate]:
        weighed = (
            weigh(fault, entry, self.clues, self.reach) for fault in faults if fault.site.key not in self.withdrawn
        )
        fitting = (one for one in weighed if one.evidence.against < signs.RULED_OUT)
        return [one for one in fitting if one.fault.site.path != PASTED or not is_quoted(self.tree, one.fault)]

    def see(self, run: Run) -> None:
        if run.entry.kind == "script" and run.entry.path != PASTED:
            self.reach.see_script(run)
        found = self._weigh(run.faults, run.entry)
        self.candidates += found
        self._horizon = min([self._horizon, *map(horizon_of, found)])

    def is_settled(self, entry: Entry, trace: Trace) -> bool:
        return any(answers(candidate) for candidate in self._weigh(faults_in(trace, self.clues.context.errors), entry))

    def horizon(self) -> float:
        return self._horizon if self.search.steps > limits.LEAST_STEPS else math.inf

    def delay(self, write: PossibleWrite, ruling: Ruling, run: Run | None) -> float | None:
        if run is None:
            return None
        weighed = self._weigh(run.faults_at(write.path, write.line)[: limits.REPEATS_PER_SAVE * 8], run.entry)
        against = min((one.evidence.against for one in weighed), default=math.inf)
        if against <= signs.NODE_OF_A_CALLER.weight and run.entry.kind == "class":
            self.search.add(
                _weight(self.reach.of_entry(run.entry, False)) + _WIDER_IF_IT_FITS,
                partial(self._select_by_config, run.entry.name),
            )
        # A step whose optimizer is handed in means nothing without its caller.
        is_lone_step = ruling.outcome is Outcome.UNKNOWN and ".step()" in write.code
        # Without a fingerprint nothing fits before a caller has supplied the tensor, so the text has to tell.
        is_promising = bool(self._error.wordings) and prospects.suits(write, self._error, self.search.outline)
        if against <= signs.UNTOLD_NODE.weight or is_lone_step or is_promising:
            return _WIDER_IF_IT_FITS
        return None if ruling.outcome is Outcome.CONFIRMED else _WIDER

    def explore(self) -> None:
        self.add_pointed_runs()
        for path, line in self.clues.lines:
            if write := self.search.ledger.writes_in(path).get(line):
                self.search.add_check(_POINTED, write)
        for path in dict.fromkeys((*self.reach.anchors, *[PASTED] * (PASTED in self.tree))):
            self.search.add(signs.NAMED_FILE.weight * (path != PASTED), partial(self._add_checks, path))
        self.search.add(_WRITES, self._add_files)
        if leads := CHECKERS[self._error.kind].leads:
            self.search.add(signs.NAMED_FILE.weight, partial(self._add_leads, leads))
        self.search.add(_OTHER_STARTS, self._add_other_starts)
        self.search.drain()
        self._check_twins()
        # Again, so that what a later script showed counts for an earlier check too.
        self.candidates = [weigh(one.fault, one.entry, self.clues, self.reach) for one in self.candidates]

    def add_pointed_runs(self) -> None:
        search, clues = self.search, self.clues
        if PASTED in self.tree:
            search.add(0.0, partial(search.run, script(PASTED)))
            search.add(signs.PASTED_DEFINITION.weight, self._run_pasted_definitions)
        for path in self.reach.named_scripts:
            search.add(0.0, partial(self._run_script, script(path)))
            # People give the command that works beside the one that fails.
            for command in clues.context.commands_of(path)[1 : limits.COMMANDS_PER_SCRIPT]:
                search.add(_POINTED, partial(self._try, replace(script(path), command=command)))
        for frame in (*clues.backward_frames[::-1][:3], *clues.forward_frames[::-1][:2]):
            search.add(signs.IN_TRACEBACK.weight, partial(self._run_frame, frame))
        if not (self.reach.named_scripts and clues.backward_frames):
            search.add(signs.MENTIONED_SCRIPT.weight, lambda: self._add_script(self.reach.likely_scripts(), 0))
        search.add(signs.NAMED_DEFINITION.weight, self._add_named_definitions)

    @property
    def _has_answer(self) -> bool:
        return self._horizon <= _CLOSE_HORIZON or any(map(answers, self.candidates))

    def _run_script(self, entry: Entry) -> None:
        is_theirs = self.reach.of_entry(entry, True) == (signs.REPORTERS_OWN,) and entry.tolerance < costs.OVERRIDE
        share = limits.SCRIPTS_STEPS + limits.LAST_SCRIPT_STEPS * is_theirs
        left = max(share - self.search.script_steps, limits.LAST_SCRIPT_STEPS)
        self.search.run(replace(entry, budget=min(entry.budget, left)))

    def _try(self, entry: Entry) -> None:
        """A further guess at how the reporter started a script, which can only settle what is still open."""
        earlier = [
            run for run in self.search.runs.values() if run.entry.kind == "script" and run.entry.path == entry.path
        ]
        is_tied = (
            len(
                {one.key for one in self.candidates if one.entry.kind != "script" and horizon_of(one) <= _CLOSE_HORIZON}
            )
            > 1
        )
        # A config that changed nothing shows that the script does not build its model from these files.
        is_idle = entry.config_rank and any(
            run.entry.config_rank and run.statements == earlier[0].statements for run in earlier
        )
        has_room = self.search.script_steps + min((run.steps for run in earlier), default=0) <= limits.SCRIPTS_STEPS
        is_tied &= not any(one.entry.kind == "script" and answers(one) for one in self.candidates)
        if (is_tied or not self._has_answer) and has_room and not is_idle:
            self._run_script(entry)

    def _guessing_steps(self) -> int:
        """What is left for scripts that the report does not name. They say little where the reporter has their own."""
        has_own = self.clues.backward_is_foreign or "backward(" in self.tree.text(PASTED)
        is_side_issue = has_own or self._has_answer
        return (limits.RIVAL_SCRIPTS_STEPS if is_side_issue else limits.LIKELY_SCRIPTS_STEPS) - self.search.script_steps

    def _add_script(self, paths: Iterator[str], position: int) -> None:
        def run(path: str) -> None:
            if (left := self._guessing_steps()) > 0:
                is_promising = scripts.calls_a_trainer(
                    self.search.outline, path
                ) or self.search.outline.imports_by_name(path)
                budget = max(left, limits.LAST_SCRIPT_STEPS) if is_promising else limits.CALLER_STEPS
                self._run_script(replace(script(path), budget=budget))
                self._add_script(paths, position + 1)

        if position < limits.SCRIPTS and (path := next(paths, None)):
            priority = _weight(self.reach.of_script(path)) + _LATER_SCRIPT * position
            self.search.add(min(priority, _LAST_SCRIPT), partial(run, path))

    def _run_pasted_definitions(self) -> None:
        for definition in islice(definitions_in(self.tree.parse(PASTED) or ast.Module([], [])), limits.SCRIPTS):
            self._run_definition(entry_for(PASTED, definition))

    def _run_definition(self, entry: Entry) -> None:
        """With the options that it is likely to have, and then with all of them."""
        run = self.search.run(replace(entry, tolerance=costs.SHIPPED, budget=limits.MODEL_STEPS))
        if run.pruned and not run.exhausted and not self._has_answer:
            self.search.run(replace(entry, budget=limits.CALLER_STEPS))

    def _run_frame(self, frame: RepoFrame) -> None:
        backward = self.clues.backward_frames[-1] if self.clues.backward_is_ours else None
        stacks = (stack for run in self.search.runs.values() for stack in run.backwards if run.entry.kind == "script")
        is_reached = backward and any(
            path == backward.path and first <= backward.line <= last for stack in stacks for path, first, last in stack
        )
        nesting = enclosing(self.tree.parse(frame.path), frame.line)
        if not nesting or self._has_answer or (is_reached and frame in self.clues.backward_frames):
            return
        is_method = (
            isinstance(nesting[0], ast.ClassDef)
            and nesting[1:]
            and nesting[1].name not in ("backward", *CALLED_AS_MODULE)
        )
        self._run_definition(entry_for(frame.path, *nesting[: 1 + bool(is_method)]))

    def _add_named_definitions(self) -> None:
        def run(path: str, name: str) -> None:
            found = [one for one in definitions_in(self.tree.parse(path) or ast.Module([], [])) if one.name == name]
            if found and self.search.steps - self.search.script_steps < limits.NAMED_STEPS:
                self._run_definition(entry_for(path, found[-1]))
                self.search.add(signs.NAMED_FILE.weight, partial(self._add_checks, path))
                if any(ast.unparse(base).endswith("Function") for base in getattr(found[-1], "bases", ())):
                    self._add_users(entry_for(path, found[-1]), 1)

        for path, name in self.reach.named_definitions:
            self.search.add(signs.NAMED_DEFINITION.weight, partial(run, path, name))

    def _add_users(self, entry: Entry, level: int) -> None:
        """What a custom Function saves is overwritten by the code that uses it."""

        def run(path: str, line: int) -> None:
            for user in entries_at(self.tree, path, line)[:1]:
                if user.kind != "script" and not self._has_answer:
                    self.search.run(replace(user, budget=limits.CALLER_STEPS))
                    self._add_users(user, level + 1)

        for line in self.search.callers(entry) if level <= limits.CALLER_LEVELS else ():
            self.search.add(signs.NAMED_FILE.weight + _LATER_SCRIPT * level, partial(run, *line))

    def _add_files(self) -> None:
        for path in self.tree.python_paths:
            self.search.add(_weight(self.reach.of_file(path)) + prospects.BEST, partial(self._add_checks, path))

    def _add_leads(self, pattern: re.Pattern[str]) -> None:
        """Where no write is at fault, the functions that the checker asks for, and then their callers."""

        def run(path: str, line: int, priority: float, level: int) -> None:
            for entry in entries_at(self.tree, path, line)[:1]:
                if entry.kind == "script":
                    self._try(entry)
                    continue
                self._run_definition(entry)
                for caller in self.search.callers(entry) if level < limits.CALLER_LEVELS else ():
                    self.search.add(priority + _WIDER, partial(run, *caller, priority + _WIDER, level + 1))

        paths = [path for path in self.tree.python_paths if pattern.search(self.tree.text(path))]
        weighed = sorted((_weight(self.reach.of_file(path)), path) for path in paths)
        lines = ((*one, line) for one in weighed for line in self.search.outline.matching_lines(one[1], pattern))
        for priority, path, line in islice(lines, limits.LEADS):
            self.search.add(priority, partial(run, path, line, priority, 1))

    def _add_checks(self, path: str) -> None:
        remoteness = 0.0 if path == PASTED else _weight(self.reach.of_file(path))
        for write in list(self.search.ledger.writes_in(path).values()):
            if (misfit := prospects.misfit(write, self._error, self.search.outline)) is not None:
                self.search.add_check(remoteness + misfit, write)

    def _trained(self) -> list[Run]:
        runs = (run for run in self.search.runs.values() if run.entry.kind == "script" and run.entry.path != PASTED)
        return sorted((run for run in runs if run.entry.tolerance < costs.OVERRIDE), key=scripts.distance_from_training)

    def _add_other_starts(self) -> None:
        """Other command lines, config files and options for the scripts that came nearest to training."""
        # Where a script was followed into a model and found no training, options will not bring any.
        trained = [run for run in self._trained() if run.losses or not run.has_forwards or run.exhausted][:3]
        if not trained or (self.clues.backward_is_foreign and self._guessing_steps() <= 0):
            return
        first = trained[0].entry
        is_stated = len(self.clues.context.command_for(first.path)) > 1
        shipped = [] if is_stated else scripts.shipped_commands(self.search.outline, first.path)
        shipped.sort(key=lambda command: -self.reach.mentions(" ".join(command[1:])))
        ways = (
            [replace(run.entry, tolerance=costs.OVERRIDE) for run in trained if run.pruned and not run.exhausted],
            [replace(first, command=command) for command in shipped[: limits.COMMANDS_PER_SCRIPT]],
            [replace(first, config_rank=n) for n in range(1, min(trained[0].config_count, limits.CONFIGS_PER_SCRIPT))],
        )
        # A vector is most often a buffer, which only a switch exposes to DDP.
        for entries in ways if len(self.clues.context.sizes) == 1 else (*ways[1:], ways[0]):
            for position, entry in enumerate(entries):
                self.search.add(_OTHER_STARTS + 2 * _LATER_SCRIPT * position, partial(self._try, entry))

    def _select_by_config(self, name: str) -> None:
        """A class that writes its argument is at fault if some configuration hands it a saved tensor."""
        configs = (path for path in self.tree.paths if _CONFIG.search(path))
        if (
            name in self._wanted
            or len(self._wanted) == limits.WANTED_CLASSES
            or not any(name in self.tree.text(path) for path in configs)
        ):
            return
        self._wanted.add(name)
        for run in [run for run in self._trained() if run.steps < limits.WANTED_STEPS][:1]:
            tolerance = run.entry.tolerance if run.has_forwards else costs.OVERRIDE
            self.search.run(replace(run.entry, wanted=name, tolerance=tolerance, budget=limits.WANTED_STEPS))

    def _check_twins(self) -> None:
        """The same statement elsewhere is the same fault only if its own check shows it."""
        best = min(filter(answers, self.candidates), key=lambda one: one.penalty, default=None)
        if best is None or best.fault.kind in IN_TRAINING_LOOP:
            return
        site, ledger = best.fault.site, self.search.ledger
        text = self.tree.lines(site.path)[site.line - 1].partition("#")[0].strip()
        paths = [path for path in self.tree.python_paths if text in self.tree.text(path)]
        paths.sort(key=lambda path: (path != site.path, -shared_folders(path, site.path)))
        twins = (one for path in paths for one in ledger.writes_in(path).values() if one.code == text)
        for twin in islice((one for one in twins if ledger.ruling(one) is None), limits.TWINS):
            self.search.check_alone(twin)

    @property
    def has_unchecked_rivals(self) -> bool:
        """Whether the steps ran out before a write whose text suits the message, and which could compete."""
        waiting = self.search.waiting(min(self._horizon, WORST_RIVAL))
        return any(prospects.suits(write, self._error, self.search.outline) for write in waiting)

    @property
    def is_partial(self) -> bool:
        runs = (run for run in self.search.runs.values() if run.entry.kind == "script")
        return self.search.is_spent or any(run.exhausted and run.entry.path in self.reach.named_scripts for run in runs)

    def coverage(self) -> Coverage:
        left = Ruling(Outcome.UNCHECKED, reasons.NO_STEPS if self.search.is_spent else reasons.NO_NEED)

        def otherwise(write: PossibleWrite) -> Ruling:
            return left if prospects.can_fit(write, self._error) else Ruling(Outcome.REFUTED, reasons.OTHER_MESSAGE)

        paths = (path for path in self.tree.python_paths if path != PASTED)
        if not self._error.wordings:
            return self.search.ledger.coverage(paths, otherwise)
        if not any(wording.is_raised_at_a_write or wording in _AFTER_A_WRITE for wording in self._error.wordings):
            return Coverage()  # the writes say nothing about this message
        return self.search.ledger.coverage(paths, otherwise, without_saves)
