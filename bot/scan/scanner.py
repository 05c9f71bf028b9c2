"""Scans a tree, and works out what it would be with the safe fixes applied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bot.engine.codebase import Codebase
from bot.model.diagnosis import FileChange, Finding
from bot.model.scan import Options, Scan
from bot.scan.alarms import Alarms
from bot.scan.baseline import Baseline
from bot.scan.cause import changed_place
from bot.scan.change import Change
from bot.scan.pairing import Pairing
from bot.scan.survey import Survey
from bot.scan.units import Units
from bot.search.entries import Entry
from bot.search.outline import Outline
from bot.source import SourceTree

_NOT_PYTHON_3 = "this Python cannot parse it as it is, so it was scanned in a repaired form"
Progress = Callable[[str], None]
_Analyse = Callable[[SourceTree, list[Entry]], Alarms]


def scan_tree(
    tree: SourceTree, options: Options, *, fix: bool = False, progress: Progress = lambda step: None
) -> tuple[Scan, list[FileChange]]:
    """With `fix`, the scan describes the tree as it is once the changes are written. Nothing is written here."""
    survey = Survey(tree, options, progress)
    alarms = Alarms(tree, options, survey.run(survey.focus_on_files()))
    mended = _mend(alarms, lambda tree, entries: Alarms(tree, options, entries), progress) if fix else (alarms, [])
    return _result(tree, survey, survey.files, *mended, ignored=len(alarms.ignored))


def scan_change(
    old: SourceTree,
    tree: SourceTree,
    options: Options,
    since: str,
    *,
    fix: bool = False,
    progress: Progress = lambda step: None,
) -> tuple[Scan, list[FileChange]]:
    """What a scan of `tree` finds and one of `old` does not. `since` is what to call `old`."""
    everywhere = replace(options, paths=("",))  # a fault may have moved into the paths, or be caused from there
    survey, baseline = Survey(tree, everywhere, progress), Baseline(old, everywhere, progress)
    change = Change(baseline.units, survey.focuser.units)
    files = [path for path in change.python_paths if path in tree and options.covers(path)]
    entries = []
    if change.paths:
        focus = survey.focuser.around(change.seeds(), survey.scripts, is_quick=True)
        entries = survey.run(replace(focus, files=tuple(files)))
    every = Alarms(tree, everywhere, entries, explained=())
    pairing = Pairing(change)
    baseline.study(pairing, every)

    def introduced(found: Alarms, pairing: Pairing) -> Alarms:
        keys = baseline.new_among(pairing, found)
        runs = dict.fromkeys(entry for key, (_, entry) in found.by_key.items() if key in keys)
        return Alarms(found.tree, options, runs, keys, partial(changed_place, pairing.change))

    def after_a_fix(patched: SourceTree, _: list[Entry]) -> Alarms:
        found = Alarms(patched, everywhere, entries, explained=())
        return introduced(found, Pairing(Change(baseline.units, Units(Outline(Codebase(patched))))))

    ignored = sum(pairing.kept_from(key.line) is None for key in every.ignored if options.covers(key.line[0]))
    alarms = introduced(every, pairing)
    mended = _mend(alarms, after_a_fix, progress) if fix else (alarms, [])
    scan, changes = _result(tree, survey, files, *mended, ignored=ignored)
    limits = dict.fromkeys((*scan.limits, *old.limits, *baseline.limits))
    return replace(scan, limits=tuple(limits), since=since), changes


def _result(
    tree: SourceTree, survey: Survey, files: list[str], alarms: Alarms, fixed: list[Finding], *, ignored: int
) -> tuple[Scan, list[FileChange]]:
    options = alarms.options
    changed = sorted({change.path for finding in fixed if finding.fix for change in finding.fix.changes})
    # The workers read the files, so this process has yet to meet the statements that were dropped.
    in_part = [(path, _NOT_PYTHON_3) for path in survey.repaired if not tree.dropped_lines(path)]
    scan = Scan(
        options.torch,
        tuple(alarm for alarm, _ in alarms.found()),
        len(files),
        sum(len(tree.lines(path)) for path in files),
        ignored,
        tuple(fixed),
        (*sorted({one for one in (*tree.unreadable, *survey.unreadable) if options.covers(one[0])}), *in_part),
        (*tree.limits, *survey.limits),
    )
    return scan, [FileChange(path, tree.read(path), alarms.tree.read(path)) for path in changed]


def _mend(alarms: Alarms, analyse: _Analyse, progress: Progress) -> tuple[Alarms, list[Finding]]:
    """One fix at a time, since each was proved against the source as it stood."""
    fixed: list[Finding] = []
    # A fix brings no new fault; the bound only keeps a faulty one from looping.
    for _ in range(4 * len(alarms.found())):
        found, options = alarms.found(), alarms.options
        finding = next((alarm.finding for alarm, _ in found if _may_apply(alarm.finding, options)), None)
        if finding is None or finding.fix is None:
            break
        progress(f"Fixing {finding.write.path}")
        fixed.append(finding)
        patched = alarms.tree.with_files({one.path: one.after for one in finding.fix.changes})
        alarms = analyse(patched, list(dict.fromkeys(entry for _, entry in found)))
    return alarms, fixed


def _may_apply(finding: Finding, options: Options) -> bool:
    fix = finding.fix
    return fix is not None and fix.safety == "safe" and all(options.covers(change.path) for change in fix.changes)
