"""Scans a tree, and works out what it would be with the safe fixes applied."""

from __future__ import annotations

from collections.abc import Callable

from bot.model.diagnosis import FileChange, Finding
from bot.model.scan import Options, Scan
from bot.scan.alarms import Alarms
from bot.scan.survey import Survey
from bot.source import SourceTree

_NOT_PYTHON_3 = "this Python cannot parse it as it is, so it was scanned in a repaired form"


def scan_tree(
    tree: SourceTree, options: Options, *, fix: bool = False, progress: Callable[[str], None] = lambda step: None
) -> tuple[Scan, list[FileChange]]:
    """With `fix`, the scan describes the tree as it is once the changes are written. Nothing is written here."""
    survey = Survey(tree, options, progress)
    alarms = Alarms(tree, options, survey.run())
    ignored = len(alarms.ignored)
    alarms, fixed = _mend(alarms, progress) if fix else (alarms, [])
    changed = sorted({change.path for finding in fixed if finding.fix for change in finding.fix.changes})
    # The workers read the files, so this process has yet to meet the statements that were dropped.
    in_part = [(path, _NOT_PYTHON_3) for path in survey.repaired if not tree.dropped_lines(path)]
    scan = Scan(
        options.torch,
        tuple(alarm for alarm, _ in alarms.found()),
        len(survey.files),
        sum(len(tree.lines(path)) for path in survey.files),
        ignored,
        tuple(fixed),
        (*sorted({one for one in (*tree.unreadable, *survey.unreadable) if options.covers(one[0])}), *in_part),
        (*tree.limits, *survey.limits),
    )
    return scan, [FileChange(path, tree.read(path), alarms.tree.read(path)) for path in changed]


def _mend(alarms: Alarms, progress: Callable[[str], None]) -> tuple[Alarms, list[Finding]]:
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
        alarms = Alarms(patched, options, dict.fromkeys(entry for _, entry in found))
    return alarms, fixed


def _may_apply(finding: Finding, options: Options) -> bool:
    fix = finding.fix
    return fix is not None and fix.safety == "safe" and all(options.covers(change.path) for change in fix.changes)
