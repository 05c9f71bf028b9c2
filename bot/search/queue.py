"""The search: one queue of runs and checks, and one budget. A guide says what comes first and when to stop."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Final, NamedTuple

from bot import limits
from bot.autograd.context import Context
from bot.autograd.events import Trace
from bot.internal_errors import gap_for
from bot.model.gaps import Gap, GapKind
from bot.model.outcomes import Outcome, Ruling
from bot.search import reasons
from bot.search.check import LEFT_TO_CALLERS, Check, is_open, statement_at
from bot.search.entries import CALLED_AS_MODULE, Entry, entries_at, named_entry
from bot.search.index import PossibleWrite, ruling_by_syntax
from bot.search.ledger import Ledger, Line
from bot.search.notes import Run
from bot.search.runs import Runner, has_gone_far_enough
from bot.source import SourceTree

_PER_CALLER: Final = 0.02


class Guide:
    """Left as it is, it has everything in the queue done."""

    def see(self, run: Run) -> None:
        """Called once for each run."""

    def is_settled(self, entry: Entry, trace: Trace) -> bool:
        """Whether a run may end after the training loop that it has just left."""
        return has_gone_far_enough(entry, trace)

    def adapt(self, entry: Entry) -> Entry | None:
        """The run to make for a check. With None, the check goes straight on to the callers."""
        return entry

    def horizon(self) -> float:
        """What has a later priority than this cannot change the answer."""
        return math.inf

    def delay(self, write: PossibleWrite, ruling: Ruling, run: Run | None) -> float | None:
        """How much later than the write itself its callers come up, if they are of interest."""
        return 1.0


class _Task(NamedTuple):
    priority: float
    number: int
    action: Callable[[], object]
    write: PossibleWrite | None


class Search:
    def __init__(self, tree: SourceTree, context: Context, guide: Guide, budget: float = math.inf) -> None:
        self.tree, self.guide, self.budget = tree, guide, budget
        self.runner = Runner(tree, context)
        self.outline = self.runner.outline
        self.ledger = Ledger(self.outline)
        self.runs: dict[Entry, Run] = {}
        self.gaps: dict[Gap, None] = {}  # internal errors
        self.steps = self.script_steps = 0
        self._queue: list[_Task] = []
        self._numbers = itertools.count()
        self._parsed: set[str] = set()
        self._callers = cache(self._find_callers)
        self._entries_at = cache(partial(entries_at, tree))
        self._statement_at = cache(lambda path, line: statement_at(tree.parse(path), line))
        self._begun: set[tuple[PossibleWrite, Hashable]] = set()

    def add(self, priority: float, action: Callable[[], object], write: PossibleWrite | None = None) -> None:
        """Lower comes first."""
        heapq.heappush(self._queue, _Task(round(priority, 3), next(self._numbers), action, write))

    def add_check(self, priority: float, write: PossibleWrite) -> None:
        if self.outline.is_for_another_framework(write.path):
            self.ledger.note(write, Ruling(Outcome.REFUTED, reasons.NOT_TORCH))
        elif ruling_by_syntax(write) is None:
            self.add(priority, partial(self._check, write, priority), write)

    def check_alone(self, write: PossibleWrite) -> None:
        """Now, whatever is left of the budget, and without its callers."""
        self._do(_Task(0.0, 0, partial(self._check, write, 0.0, None, limits.CALLER_LEVELS), write))

    def drain(self) -> None:
        while self._queue and self.steps < self.budget and self._queue[0].priority <= self.guide.horizon():
            self._do(heapq.heappop(self._queue))

    def _do(self, task: _Task) -> None:
        try:
            task.action()
        except Exception as error:
            gap = gap_for(error, *(task.write[:2] if task.write else ()))
            self.gaps[gap] = None
            if task.write:
                self.ledger.note(task.write, Ruling(Outcome.UNKNOWN, reasons.INTERNAL_ERROR, (gap,)))

    @property
    def is_spent(self) -> bool:
        return bool(self._queue) and self.steps >= self.budget

    def waiting(self, horizon: float) -> Iterator[PossibleWrite]:
        """The writes up to this priority whose own check has not begun."""
        writes = (task.write for task in self._queue if task.write and task.priority <= horizon)
        return (write for write in writes if (write, None) not in self._begun)

    def run(self, entry: Entry) -> Run:
        if entry not in self.runs:
            trace = self.runner.run(entry, partial(self.guide.is_settled, entry))
            run = self.runs[entry] = Run(entry, trace, self.runner.context.errors)
            self.steps += run.steps + limits.STEPS_PER_RUN
            self.script_steps += run.steps * (entry.kind == "script")
            self._charge_parsing(run.files)
            self.gaps.update(dict.fromkeys(gap for gap in run.gaps if gap.kind is GapKind.INTERNAL_ERROR))
            for fault in {
                fault.causes[-1].key + fault.site.key: fault for fault in run.faults if not fault.needs
            }.values():
                self.ledger.credit(fault)
            self.guide.see(run)
        return self.runs[entry]

    def forget_runs(self) -> None:
        """Frees the graphs that faults keep alive. Such a run is repeated if it is needed again."""
        self.runs, self.steps = {entry: run for entry, run in self.runs.items() if not run.faults}, 0

    def _charge_parsing(self, paths: Iterable[str]) -> None:
        for path in set(paths) - self._parsed:
            self._parsed.add(path)
            self.steps += len(self.tree.text(path)) // limits.CHARACTERS_PER_STEP

    def _check(self, write: PossibleWrite, priority: float, caller: Line | None = None, level: int = 0) -> None:
        """In the write's own class or function, or else in that of a line which leads to it."""
        if (write, caller) in self._begun:
            return
        self._begun.add((write, caller))
        path, line = caller or write[:2]
        self._charge_parsing([path])
        statement = self._statement_at(write.path, write.line)
        if statement is None or self.tree.parse(path) is None:
            gap = Gap(GapKind.UNREADABLE, reasons.UNREADABLE, path, line)
            self.ledger.note(write, Ruling(Outcome.UNKNOWN, reasons.UNREADABLE, (gap,)), caller)
            return
        entries = self._entries_at(path, line)
        check = Check(write, statement, self._run_for_check)
        ruling, run = check.in_caller(entries) if caller else check.on_its_own(entries, self.tree.parse(path))
        if run is not None and caller and ruling.reason in (reasons.NOT_REACHED, reasons.NEVER_APPLIED):
            return  # this caller says nothing, so what was known before stands
        self.ledger.note(write, ruling, caller)
        if level == limits.CALLER_LEVELS or not is_open(ruling, run):
            return
        if (delay := self.guide.delay(write, ruling, run)) is None:
            return
        callers = [one for one in self.callers(run.entry if run else named_entry(entries)) if one != write[:2]]
        if not caller and check.was_cut_short:
            callers.insert(0, write[:2])  # its own class again, with more steps
        if callers and ruling.outcome is Outcome.UNKNOWN:
            self.ledger.note(write, None, caller)  # now they decide
        for position, user in enumerate(callers):
            if (write, user) not in self._begun:
                self.ledger.note(write, ruling if ruling.outcome is Outcome.UNKNOWN else LEFT_TO_CALLERS, user)
                if position < limits.CALLERS_PER_LEVEL:
                    later = priority + delay + _PER_CALLER * position
                    self.add(later, partial(self._check, write, later, user, level + 1), write)

    def _run_for_check(self, wanted: Entry) -> Run | None:
        if (entry := self.guide.adapt(wanted)) is None:
            return None
        return self._script(entry) if entry.kind == "script" else self.run(entry)

    def _script(self, entry: Entry) -> Run | None:
        """One that has run already, on whatever budget, or else a new one if the scripts' share allows."""
        entry = next(
            (one for one in self.runs if one.path == entry.path and replace(one, budget=entry.budget) == entry), entry
        )
        has_room = self.budget == math.inf or self.script_steps < limits.SCRIPTS_STEPS
        return self.run(entry) if has_room or entry in self.runs else None

    def callers(self, entry: Entry) -> list[Line]:
        """One line for each definition that uses the entry's. Tests only say that it can be called."""
        return self._callers(entry.path, entry.name, entry.span)

    def _find_callers(self, home: str, dotted: str, span: tuple[int, int]) -> list[Line]:
        names = dotted.split(".")
        name = names[0] if names[-1].startswith("__") or names[-1] in CALLED_AS_MODULE else names[-1]
        found: dict[object, Line] = {}
        for path, line in self.outline.uses(name, home) if name else ():
            if path != home or not span[0] <= line <= span[1]:
                found.setdefault((path, *self.outline.enclosing(path, line)[:2]), (path, line))
            if len(found) > limits.CALLERS_PER_LEVEL:
                break
        return list(found.values())
