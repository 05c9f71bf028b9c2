"""Runs the scripts, models and training functions of a focus, on every core where there is much to do.

A scan has no report to narrow its search. Going from each write to all its callers would come to the same runs, and
cost twice as much.
"""

from __future__ import annotations

import gc
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Final, NamedTuple, TypeVar

from bot import limits
from bot.autograd.context import Context
from bot.engine import costs
from bot.engine.machine import NOWHERE
from bot.internal_errors import internal_errors
from bot.model.gaps import Gap
from bot.model.scan import Options
from bot.scan.alarms import AlarmKey, alarm_key, worth_an_alarm
from bot.scan.focus import Focus, Focuser
from bot.scan.influence import Seeds
from bot.search import scripts
from bot.search.entries import Entry, definitions_in, entries_at, script
from bot.search.index import ruling_by_syntax
from bot.search.notes import Run
from bot.search.queue import Guide, Search
from bot.source import SourceTree

_MODULE_METHOD: Final = re.compile(r"def (?:forward|training_step)\(")


_T = TypeVar("_T")


class Job(NamedTuple):
    """One run of a script, or else a trial of some lines. No job depends on another."""

    path: str
    entry: Entry | None = None
    trial: tuple[int, int] = (0, 0)  # with no lines, the file is only read


class Lead(NamedTuple):
    """A write that is worth an alarm."""

    key: AlarmKey
    is_proven: bool
    entry: Entry  # the run that shows it


class Yield(NamedTuple):
    """Plain data, so that it can leave a process."""

    leads: list[Lead]
    further: list[Job]
    cut_short: set[Entry]
    errors: list[Gap]
    problem: str | None  # why the file could not be read
    is_repaired: bool


class _Surveyor(Guide):
    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.options = options
        self.search = Search(tree, Context((options.torch,), errors=options.errors), self)
        self._adapted: dict[Entry, Entry | None] = {}
        self._leads: list[Lead] = []
        self._cut_short: set[Entry] = set()

    def __reduce__(self) -> tuple[object, ...]:
        """A forked worker inherits what has been read so far. Any other starts afresh."""
        return _Surveyor, (self.search.tree, self.options)

    def see(self, run: Run) -> None:
        self._cut_short |= {run.entry} if run.exhausted else set()
        worthy = worth_an_alarm(run.faults, self.options)
        leads = (Lead(alarm_key(fault), not assumed, run.entry) for fault, assumed in worthy)
        self._leads += dict.fromkeys(leads)

    def adapt(self, entry: Entry) -> Entry | None:
        if entry not in self._adapted:
            self._adapted[entry] = self._adapt(entry)
        return self._adapted[entry]

    def _adapt(self, entry: Entry) -> Entry | None:
        """Only a `forward` or a training loop can prove a fault, and only with shipped options."""
        if self.options.unproven:
            return (
                replace(entry, budget=limits.SCAN_CHECK_STEPS) if entry.kind != "script" and not entry.twice else None
            )
        if entry.kind in ("script", "bare") or entry.twice:
            return None  # scripts are jobs of their own
        outline, (first, last) = self.search.outline, entry.span
        if entry.kind == "class":
            can_prove = bool(_MODULE_METHOD.search("\n".join(outline.lines(entry.path)[first:last])))
        else:
            can_prove = any(first <= line <= last for line in outline.goal_lines(outline.trainers(""), entry.path))
        return replace(entry, tolerance=costs.SHIPPED, budget=limits.SCAN_CHECK_STEPS, through=0) if can_prove else None

    def do(self, job: Job) -> Yield:
        search, self._leads, further = self.search, [], []
        if search.steps > limits.SCAN_STEPS_PER_COLLECTION:
            search.forget_runs()
            gc.collect(1)  # traces are cyclic; syntax trees survive into the generation that this leaves alone
        if job.entry is None:
            self._try(job.path, *job.trial)
        else:
            run = search.run(job.entry)
            # Two rounds of every loss show what a config changes.
            ranks = range(1, run.config_count) if not job.entry.config_rank and run.has_forwards else ()
            further = [
                Job(job.path, replace(job.entry, config_rank=n, backwards=2 * run.losses or None)) for n in ranks
            ]
        is_repaired = job.path.endswith(".py") and search.tree.was_repaired(job.path)
        problem = None if search.tree.parse(job.path) else dict(search.tree.unreadable).get(job.path)
        return Yield(self._leads, further, self._cut_short, list(search.gaps), problem, is_repaired)

    def _try(self, path: str, first: int, last: int) -> None:
        """Checks each write in these lines alone, and runs each class and function that can prove a fault."""
        search = self.search
        if search.outline.is_for_another_framework(path):
            return
        for write in list(search.ledger.writes_in(path).values()):
            if first <= write.line <= last and ruling_by_syntax(write) is None:
                search.check_alone(write)
        outermost = [one for one in definitions_in(search.tree.parse(path) or NOWHERE) if first <= one.lineno <= last]
        lines = [one.lineno for outer in outermost for one in (outer, *definitions_in(outer))]
        for entry in dict.fromkeys(entry for line in lines for entry in entries_at(search.tree, path, line)):
            variants = () if entry.kind == "bare" else (replace(entry, tolerance=costs.SHIPPED), entry)
            for adapted in filter(None, map(self.adapt, variants)):
                search.add(0.0, partial(search.run, adapted))
        search.drain()


def _preference(lead: Lead) -> tuple[object, ...]:
    """It does not depend on which process came upon the run first."""
    _, is_proven, entry = lead
    return (
        not is_proven,
        entry.kind != "script",
        entry.config_rank,
        entry.path,
        entry.name,
        entry.tolerance,
        entry.through,
    )


_surveyors: list[_Surveyor] = []  # of a worker process


def _begin(surveyor: _Surveyor) -> None:
    gc.disable()
    _surveyors.append(surveyor)


def _do(job: Job) -> Yield:
    return _surveyors[-1].do(job)


class Survey:
    def __init__(self, tree: SourceTree, options: Options, progress: Callable[[str], None]) -> None:
        self._tree, self._options, self._progress = tree, options, progress
        self._own = _Surveyor(tree, options)
        self._outline = self._own.search.outline
        self.files = [path for path in tree.python_paths if options.covers(path)]
        self.focuser = Focuser(self._outline, unproven=options.unproven)
        self.limits: list[str] = []
        self.unreadable: list[tuple[str, str]] = []
        self.repaired: list[str] = []

    def focus_on_files(self) -> Focus:
        if len(self.files) == len(self._tree.python_paths):
            focus = self.focuser.everything(self.scripts)
        else:
            seeds = Seeds([unit for path in self.files for unit in self.focuser.units.of(path)])
            focus = self.focuser.around(seeds, self.scripts, is_quick=self._options.quick)
        return replace(focus, files=tuple(self.files))

    def run(self, focus: Focus) -> list[Entry]:
        """The runs that show an alarm: for each write the first that proves it, else the first that doubts it."""
        self.limits = [*focus.limits]
        tolerance = costs.OVERRIDE if self._options.unproven else costs.SHIPPED
        paths = [path for path in self.scripts if path in focus.scripts]
        paths = self._within(paths, limits.SCAN_SCRIPTS, "training scripts")
        jobs = [Job(path, replace(script(path), tolerance=tolerance, budget=limits.SCAN_RUN_STEPS)) for path in paths]
        trials = [Job(path, trial=(first, last)) for path, first, last in focus.spans]
        unread = {*focus.files} - {job.path for job in trials}
        results = self._map([*jobs, *sorted(trials), *map(Job, sorted(unread))])
        further = sorted(
            (job for one in results for job in one.further), key=lambda job: job.entry.config_rank if job.entry else 0
        )
        results += self._map(self._within(further, limits.SCAN_CONFIG_RUNS, "other pairs of a script and a config"))
        if count := len({entry for one in results for entry in one.cut_short}):
            self.limits.append(f"The step budget ran out before the end of {count} of the scripts and checks.")
        self.limits += internal_errors(gap for one in results for gap in one.errors)
        first: dict[AlarmKey, Entry] = {}
        for key, _, entry in sorted((lead for one in results for lead in one.leads), key=_preference):
            first.setdefault(key, entry)
        return list(dict.fromkeys(first.values()))

    def _within(self, items: list[_T], most: int, noun: str) -> list[_T]:
        if len(items) > most:
            self.limits.append(f"Only {most} of {len(items)} {noun} were followed.")
        return items[:most]

    def _map(self, jobs: list[Job]) -> list[Yield]:
        sizes = (len(self._tree.lines(job.path)) if job.entry else job.trial[1] - job.trial[0] for job in jobs)
        lines = sum(max(size, limits.SCAN_LEAST_JOB_LINES) for size in sizes)
        workers = min(os.cpu_count() or 1, len(jobs), lines // limits.SCAN_LINES_PER_WORKER, limits.SCAN_WORKERS)
        if workers < 2:
            return self._collect(jobs, map(self._own.do, jobs))
        from concurrent.futures import ProcessPoolExecutor

        with ProcessPoolExecutor(workers, initializer=_begin, initargs=(self._own,)) as pool:
            # Neighbours read the same files, but a few long jobs must not land on one worker.
            return self._collect(jobs, pool.map(_do, jobs, chunksize=4 if len(jobs) > 32 * workers else 1))

    def _collect(self, jobs: list[Job], results: Iterable[Yield]) -> list[Yield]:
        collected = []
        for job, result in zip(jobs, results, strict=True):
            self._progress(f"Reading {job.path}")
            collected.append(result)
            if job.entry is None and self._options.covers(job.path):
                self.unreadable += [(job.path, result.problem)] if result.problem else []
                self.repaired += [job.path] * (result.is_repaired and job.path not in self.repaired)
        return collected

    @cached_property
    def scripts(self) -> list[str]:
        if not self.files:
            return []
        outline, scanned = self._outline, set(self.files)
        candidates = (path for path in self._tree.python_paths if not outline.is_test(path) or path in scanned)
        found = sorted(
            scripts.training_scripts(outline, candidates), key=lambda path: not scripts.calls_a_trainer(outline, path)
        )
        others = [path for path in found if scanned.isdisjoint(outline.closure([path]))]
        return [*(path for path in found if path not in others), *others[: limits.SCAN_UNRELATED_SCRIPTS]]
