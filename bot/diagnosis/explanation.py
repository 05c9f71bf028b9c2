"""Checks the write on one line, and says why it has its outcome."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Final

from bot import limits
from bot.autograd.events import Trace
from bot.autograd.guesses import UNSEEN_CODE, UNSEEN_OPTIMIZER
from bot.diagnosis.dependency import with_own_fix
from bot.diagnosis.findings import finding_of
from bot.engine.codebase import Codebase
from bot.engine.sites import covers
from bot.faults.checkers import CHECKERS, AnyFault, faults_in
from bot.faults.companions import companions_of, met_with, overwritten_saves
from bot.faults.fault import Misuse
from bot.faults.overwritten import OverwrittenSave
from bot.faults.prediction import message_of
from bot.judge.clues import Clues, clues_of
from bot.judge.fit import best_reading
from bot.judge.misuses import read_misuse, weigh_traceback
from bot.judge.reach import Reach
from bot.judge.verdict import is_a_fit
from bot.model.diagnosis import Explanation
from bot.model.gaps import Gap, GapKind
from bot.model.kinds import ALL_ERRORS, Error
from bot.model.outcomes import Outcome, Ruling
from bot.model.report import Report
from bot.model.versions import CURRENT_TORCH
from bot.report.wordings import WORDINGS
from bot.search import reasons, scripts
from bot.search.check import ruling_for, statement_at, without_saves
from bot.search.entries import Entry, script
from bot.search.index import PossibleWrite, ruling_by_syntax, writes_in
from bot.search.notes import Run, own_nodes
from bot.search.outline import Outline
from bot.search.queue import Guide, Search
from bot.source import SourceTree

_WIDER: Final = 1.0
_COMPUTES: Final = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return, ast.With)


def _is_sure(fault: AnyFault) -> bool:
    return not (fault.guesses if isinstance(fault, Misuse) else fault.needs)


class _OneWrite(Guide):
    """Ends the search as soon as some run confirms the write."""

    def __init__(self, write: PossibleWrite, errors: frozenset[Error]) -> None:
        self.write, self.errors, self.found = write, errors, list[tuple[AnyFault, Entry]]()

    def see(self, run: Run) -> None:
        self.found += [(fault, run.entry) for fault in run.faults_at(self.write.path, self.write.line)]

    def is_settled(self, entry: Entry, trace: Trace) -> bool:
        return any(fault.is_at(*self.write[:2]) and _is_sure(fault) for fault in faults_in(trace, self.errors))

    def horizon(self) -> float:
        sure = (one for one, _ in self.found if _is_sure(one))
        is_trained = (isinstance(one, Misuse) or (one.backward and not one.backward.assumed) for one in sure)
        return 0.0 if any(is_trained) else math.inf


def _write_at(outline: Outline, path: str, line: int) -> PossibleWrite | None:
    """A line of the same statement stands in for this one. Any call may be that of an in-place module."""
    writes, statement = writes_in(outline, path), statement_at(outline.tree.parse(path), line)
    if line in writes or statement is None or not outline.lines(path)[line].strip():
        return writes.get(line)
    own = [] if hasattr(statement, "body") else [one for one in writes.values() if covers(statement, one.line)]
    if own and own[0].syntax != "flag":
        return own[0]
    is_call = any(isinstance(node, ast.Call) and covers(node, line) for node in own_nodes(statement))
    return PossibleWrite(path, line, "call", "") if is_call else None


def _search(tree: SourceTree, clues: Clues, guide: _OneWrite) -> Search:
    search = Search(tree, replace(clues.context, errors=guide.errors), guide, limits.SEARCH_STEPS)
    reach = Reach(search.outline, clues)

    def add_scripts() -> None:
        likely = scripts.training_scripts(search.outline, reach.likely_scripts(), [guide.write.path])
        for path in islice(chain(reach.named_scripts, likely), limits.EXPLAINING_SCRIPTS):
            search.add(1.5 * _WIDER, partial(search.run, script(path)))

    search.add_check(0.0, guide.write)
    wants_scripts = guide.write.syntax != "call" or Error.OVERWRITTEN_SAVE not in guide.errors
    if wants_scripts and ruling_by_syntax(guide.write) is None:
        search.add(1.5 * _WIDER, add_scripts)
    search.drain()
    return search


def _without_a_write(
    tree: SourceTree, clues: Clues, path: str, line: int, errors: frozenset[Error]
) -> Explanation | None:
    """A line that writes nothing can still carry a graph, or make or use an inference tensor."""
    statement, outline = statement_at(tree.parse(path), line), Outline(Codebase(tree))
    wanted = {error: leads for error in errors if (leads := CHECKERS[error].leads)}
    errors = frozenset(
        error for error, leads in wanted.items() if any(leads.search(tree.text(one)) for one in tree.python_paths)
    )
    if not errors or not isinstance(statement, _COMPUTES) or not outline.lines(path)[line].strip():
        return None
    guide = _OneWrite(PossibleWrite(path, line, "call", ""), errors)
    search = _search(tree, clues, guide)
    return _of_misuse(search, clues, guide) if guide.found else None


def _of_misuse(search: Search, clues: Clues, guide: _OneWrite) -> Explanation:
    misuses = [(fault, entry) for fault, entry in guide.found if isinstance(fault, Misuse)]
    fault, entry = min(misuses, key=lambda one: (bool(one[0].needs), one[0].cost, one[1].kind != "script"))
    evidence, version = read_misuse(fault, clues)
    weigh_traceback(evidence, fault, clues)
    companions = met_with(fault, search.runs[entry].faults_at(*guide.write[:2]), version)
    finding = finding_of(search.tree, fault, companions, clues.torch, None)
    finding = with_own_fix(finding, search, entry, fault, companions, version, clues.torch == version)
    fits = is_a_fit(evidence) if clues.report.detected else None
    finding = replace(finding, clues=evidence.clues if fits else (), against=evidence.contradictions)
    ruling = ruling_for(fault)._replace(gaps=tuple(search.gaps))
    return Explanation(*guide.write[:2], ruling, finding, WORDINGS[fault.error].quote, fits)


def explain(
    tree: SourceTree, path: str, line: int, report: Report | None, errors: frozenset[Error] = ALL_ERRORS
) -> Explanation:
    if tree.parse(path) is None:
        gap = Gap(GapKind.UNREADABLE, reasons.UNREADABLE, path, line)
        return Explanation(path, line, Ruling(Outcome.UNKNOWN, reasons.UNREADABLE, (gap,)))
    write = _write_at(Outline(Codebase(tree)), path, line)
    clues = clues_of(report or Report(), tree)
    if report is None:
        clues = clues._replace(context=replace(clues.context, versions=(CURRENT_TORCH,), errors=errors))
    errors = clues.context.errors
    if write is None:
        nothing = Explanation(path, line, Ruling(Outcome.NOT_A_WRITE, reasons.NO_WRITE))
        return _without_a_write(tree, clues, path, line, errors) or nothing
    guide = _OneWrite(write, errors)
    search = _search(tree, clues, guide)
    saves = [(fault, entry) for fault, entry in guide.found if isinstance(fault, OverwrittenSave)]
    is_misuse = any(isinstance(fault, Misuse) and (not saves or not fault.needs) for fault, _ in guide.found)
    if is_misuse and all(fault.needs for fault, _ in saves):
        return _of_misuse(search, clues, guide)
    if not saves:
        ruling = search.ledger.ruling(write)
        assert ruling is not None
        if ruling.outcome is Outcome.NOT_A_WRITE and (found := _without_a_write(tree, clues, path, line, errors)):
            return found
        ruling = ruling if Error.OVERWRITTEN_SAVE in errors else without_saves(ruling)
        return Explanation(path, line, ruling._replace(gaps=tuple(dict.fromkeys((*ruling.gaps, *search.gaps)))))
    readings = [(fault, entry, *best_reading(fault, clues, entry.kind == "script")) for fault, entry in saves]
    fault, entry, evidence, version, predicted = min(
        readings,
        key=lambda one: (
            bool(one[0].needs),
            UNSEEN_OPTIMIZER in one[0].guesses,
            not is_a_fit(one[2]),
            one[0].cost + one[2].against * is_a_fit(one[2]),
            one[1].kind != "script",
        ),
    )
    companions = companions_of(fault, overwritten_saves(search.runs[entry].faults_at(write.path, write.line)), version)
    is_stated = report is None or clues.torch == version
    finding = finding_of(tree, fault, companions, version if is_stated else None, report)
    finding = with_own_fix(finding, search, entry, fault, companions, version, is_stated)
    if report is not None:
        finding = replace(finding, clues=evidence.clues if is_a_fit(evidence) else (), against=evidence.contradictions)
    is_assumed = fault.backward is None or fault.backward.assumed
    finding = replace(finding, if_called=entry.name if is_assumed and entry.name else None)
    fits = is_a_fit(evidence) if report else None
    unseen = [Gap(GapKind.UNSEEN_CODE, reasons.UNSEEN_SAVER, *fault.save.site.key)] * (UNSEEN_CODE in fault.needs)
    ruling = ruling_for(fault, bool(fits))._replace(gaps=(*unseen, *search.gaps))
    return Explanation(path, line, ruling, finding, message_of(predicted, version), fits)
