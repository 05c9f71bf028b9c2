"""Tries patches on the user's own command, one error after another, until a run bears them out. Writes nothing."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Final, NamedTuple, Protocol

from bot.fixes.traced import Line
from bot.model.diagnosis import FileChange, Fix
from bot.source import SourceTree
from bot.trace import agent
from bot.trace.candidates import Candidate, own_lines
from bot.trace.hurdles import Hurdle, judge_all
from bot.trace.proof import Judge, Judgement, Result
from bot.trace.record import Record
from bot.trace.rerun import Rerunner, Setup

MOST_RUNS: Final = 40
# A patched run counts as hung after this many times the reference run's time, and then some.
_SLOWDOWN: Final = 10
_SPARE_SECONDS: Final = 120
_SHAPE: Final = re.compile(r"\[\S+ \[[\d, ]*\]\]")

Candidates = Callable[[agent.Fault, SourceTree], Iterator[Candidate]]
_Cause = tuple[object, ...]


class Listener(Protocol):
    def run(self, label: str, setup: Setup) -> Record:
        """Makes the run, and shows its progress."""

    def found(self, fault: agent.Fault, tree: SourceTree) -> None: ...

    def trying(self, fix: Fix) -> None: ...

    def rejected(self, reason: str, run: Record) -> None: ...


class Mended(NamedTuple):
    judgement: Judgement  # never a rejection
    fixes: tuple[Fix, ...]  # one for each error, each made on the source that the one before left
    changes: tuple[FileChange, ...]  # all of them together


class FileEdited(Exception):
    """The user has changed a file that a candidate patches, so the runs no longer compare."""


class _State(NamedTuple):
    tree: SourceTree
    applied: tuple[Candidate, ...]
    causes: frozenset[_Cause]  # those that the applied patches are meant to have removed
    goals: Mapping[str, int]
    judge: Judge | None = None  # for the overwritten saves since the last hurdle
    judged_from: int = 0  # the first of the applied patches that its reference lacks
    hurdles: tuple[Hurdle, ...] = ()
    is_cut_short: bool = False  # a hurdle has ended an earlier judge's reference


def _has_reference(state: _State) -> bool:
    """Whether the reference run gets past the other errors. One that only a patched run meets is then no hurdle."""
    return state.judge is not None and not state.judge.reference(state.goals).other_error


def _strays(state: _State, run: Record, may_change_training: bool) -> str | None:
    if state.judge is None:
        return None
    if run.other_error and not _has_reference(state):
        return state.judge.strays_before_other_error(run, state.goals, may_change_training)
    return None if may_change_training else state.judge.strays(run, state.goals)


def _judgement(state: _State, run: Record, may_change_training: bool, listener: Listener) -> Judgement:
    if state.judge and (failed := state.judge.failed_reference(state.goals)) and not run.trouble:
        # One patch has mended both errors.
        if reason := state.judge.strays_before_other_error(run, state.goals, may_change_training):
            return Judgement(Result.REJECTED, reason)
        return judge_all((*state.hurdles, Hurdle(listener.run, *failed)), run, None, is_cut_short=True)
    last = state.judge.judge(run, state.goals, may_change_training) if state.judge else None
    return last if last and not state.hurdles else judge_all(state.hurdles, run, last, state.is_cut_short)


class Mender:
    def __init__(self, rerunner: Rerunner, tree: SourceTree, candidates: Candidates, listener: Listener) -> None:
        self._rerunner, self._tree, self._candidates, self._listener = rerunner, tree, candidates, listener
        self._tried: set[tuple[FileChange, ...]] = set()

    @property
    def attempts(self) -> int:
        return len(self._tried)

    def mend(self, failed: Record) -> Mended | None:
        self._first_failure = min(failed.failures.values())
        return self._mend(_State(self._tree, (), frozenset(), {}), Setup(), failed)

    def _mend(self, before: _State, setup: Setup, failed: Record) -> Mended | None:
        fault = failed.faults[0]
        self._listener.found(fault, before.tree)
        if fault.error == agent.OVERWRITTEN_SAVE and before.judge is None:
            judge = Judge(self._listener.run, self._first_failure, setup.files)
            before = before._replace(judge=judge, judged_from=len(before.applied))
        elif fault.error != agent.OVERWRITTEN_SAVE and not _has_reference(before):
            hurdles = (*before.hurdles, Hurdle(self._listener.run, setup, failed))
            before = before._replace(
                judge=None, hurdles=hurdles, is_cut_short=before.is_cut_short or bool(before.judge)
            )
        # One goal for all, since a rank that halted sooner would leave the others waiting for it.
        latest = max([*before.goals.values(), *failed.failures.values()])
        goals = dict.fromkeys([*before.goals, *failed.failures], latest)
        causes = before.causes | {self._cause(fault, before.tree)}
        for candidate in self._candidates(fault, before.tree):
            if self._rerunner.runs >= MOST_RUNS:
                break
            if not all(change.path in self._tree and change.path.endswith(".py") for change in candidate.fix.changes):
                continue
            tree = before.tree.with_files({change.path: change.after for change in candidate.fix.changes})
            state = before._replace(tree=tree, applied=(*before.applied, candidate), causes=causes, goals=goals)
            if mended := self._try(state):
                return mended
        return None

    def _try(self, state: _State) -> Mended | None:
        fixes = tuple(candidate.fix for candidate in state.applied)
        paths = sorted({change.path for fix in fixes for change in fix.changes})
        changes = tuple(FileChange(path, self._tree.read(path), state.tree.read(path)) for path in paths)
        if changes in self._tried:
            return None
        self._tried.add(changes)
        reference = state.judge.reference(state.goals) if state.judge else None
        seconds = _SLOWDOWN * reference.seconds + _SPARE_SECONDS if reference and not reference.trouble else None
        self._listener.trying(fixes[-1])
        files = {change.path: change.after for change in changes}
        goals = state.goals
        if reference and reference.other_error:  # the patch may mend that one too, so count the steps from there
            goals, seconds = dict.fromkeys(goals, max(*goals.values(), *reference.failures.values())), None
        setup = Setup(files, False, goals, self._first_failure, seconds)
        run = self._listener.run("with this patch", setup)
        self._check_unedited(changes)
        may_change_training = any(candidate.may_change_training for candidate in state.applied[state.judged_from :])
        reason: str | None
        unloaded = [path for path in paths if path not in run.loaded]
        if unloaded and not run.trouble and not (run.failures and run.loaded):
            reason = f"the command did not load {unloaded[0]} as a script or by a plain import, so the patch never ran"
        elif not run.failures:
            judgement = _judgement(state, run, may_change_training, self._listener)
            if judgement.result is not Result.REJECTED:
                return Mended(judgement, fixes, changes)
            reason = judgement.detail
        elif not run.faults or self._cause(run.faults[0], state.tree) in state.causes:
            reason = "the error is still there"
        elif (reason := _strays(state, run, may_change_training)) is None:
            if mended := self._mend(state, setup, run):
                return mended
            reason = "no patch mends the error that comes after it"
        self._listener.rejected(reason, run)
        return None

    def _check_unedited(self, changes: tuple[FileChange, ...]) -> None:
        for change in changes:
            file = self._rerunner.root / change.path
            if not file.is_file() or file.read_bytes() != change.before:
                raise FileEdited(change.path)

    def _cause(self, fault: agent.Fault, tree: SourceTree) -> _Cause:
        """Equal for one fault before and after a patch that has not mended it."""
        ties = [site for verb, site in fault.marks if verb in ("changed", "carried", "shared")]
        sites = [site for site in (fault.saved, *fault.writes[:1], *ties[:1]) if site]
        stacks = [own_lines(stack, tree, self._rerunner.root) for stack in (*(s.stack for s in sites), fault.backward)]
        places = tuple(tuple(self._unpatched(line, tree) for line in stack) for stack in stacks)
        return (fault.error, *_SHAPE.findall(fault.message), fault.saved and fault.saved.op, places)

    def _unpatched(self, line: Line, tree: SourceTree) -> Line:
        path, number = line
        if tree.read(path) == self._tree.read(path):
            return line
        blocks = difflib.SequenceMatcher(None, self._tree.lines(path), tree.lines(path), autojunk=False).get_opcodes()
        for _, old_start, old_end, new_start, new_end in blocks:
            if new_start < number <= new_end:
                return path, min(old_start + number - new_start, max(old_end, old_start + 1))
        return line
