"""A second look, with the installed packages in view, at what the repository alone leaves open."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Final

from bot import limits
from bot.autograd.libraries.summaries import has_summary
from bot.diagnosis.answer import answer
from bot.diagnosis.explanation import explain
from bot.diagnosis.traced_package import traced_in_package
from bot.engine.codebase import Codebase
from bot.judge.frames import map_frames
from bot.model.diagnosis import Diagnosis, Explanation, Finding, Verdict
from bot.model.kinds import Error
from bot.model.outcomes import Outcome
from bot.model.packages import INSTALLED, import_name, is_installed, path_in_package
from bot.model.report import Report
from bot.source import Limits, SourceTree
from bot.source.environment import Environment
from bot.source.selection import Allowance

_IMPORTED: Final = re.compile(r"\n[ \t]*+(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))")
_NEVER_READ: Final = sys.stdlib_module_names | {"torch", "numpy"}
_TOO_MANY: Final = f"Only the first {limits.PACKAGES} installed packages that use torch were read."


def _imports(texts: Iterable[str]) -> list[str]:
    found = (pair for text in texts for pair in _IMPORTED.findall("\n" + text))
    modules = (module for source, plain in found for module in (source or plain).split(","))
    return list(dict.fromkeys(re.split(r"[. \t]", module.strip())[0] for module in modules))


def _pointed_at(report: Report, tree: SourceTree) -> Iterator[str]:
    """The packages in which the report shows a save or a write. It only chooses among those of the environment."""
    traced = (*report.traced.writes[:1], report.traced.saved) if report.traced else ()
    for stack in (*traced, report.forward_frames):
        for frame, own in reversed(list(zip(stack, map_frames(tree, stack), strict=True))):
            path = path_in_package(frame.path)
            if own or (path is None and "/lib/python" not in frame.path):
                break
            if path and import_name(path) not in _NEVER_READ:
                yield import_name(path)


def with_packages(tree: SourceTree, environment: Environment, wanted: Iterable[str]) -> SourceTree:
    """The tree with the wanted packages, and with those that it imports if they use torch and have no summary."""
    wanted, codebase, allowance = list(dict.fromkeys(wanted)), Codebase(tree), Allowance(Limits())
    queue = list(dict.fromkeys((*wanted, *_imports(map(tree.text, tree.python_paths)))))
    files: dict[str, str] = {}
    taken = 0
    for name in queue:
        is_known = name in _NEVER_READ or has_summary(name) or codebase.resolve(name, "", "")
        if is_known and name not in wanted:
            continue
        own = environment.files_of(name, allowance)
        view = SourceTree.from_files({}).with_installed(own, environment.package_of)
        imported = _imports(map(view.text, (INSTALLED + path for path in islice(own, limits.SAMPLED_FILES))))
        if own and (name in wanted or "torch" in imported):
            if (taken := taken + 1) > limits.PACKAGES:
                allowance.note(_TOO_MANY)
                break
            files |= own
            queue += [one for one in imported if one not in queue]
    return tree.with_installed(files, environment.package_of, allowance.sentences) if files else tree


def _involves_a_package(finding: Finding) -> bool:
    return any(is_installed(place.path) for place in (finding.write, finding.saved_at, *finding.via) if place)


def _is_better(second: Diagnosis, first: Diagnosis) -> bool:
    """More code in view must not turn an answer into a doubt, nor a silence into a guess."""
    if not second.findings or not _involves_a_package(best := second.findings[0]):
        return False
    if second.verdict is Verdict.LOCATED:
        return not best.traced_only or best.dependency is not None
    is_reached = best.dependency is not None and best.dependency.called_at is not None
    return first.verdict is Verdict.UNLOCATED and is_reached and not best.needs and not best.against


def reconsider(first: Diagnosis, tree: SourceTree, environment: Environment, with_replay: bool) -> Diagnosis:
    report = first.report
    pointed = list(_pointed_at(report, tree))
    is_settled = first.verdict in (Verdict.LOCATED, Verdict.IN_REPORT)
    traced = next((one.dependency for one in first.findings if one.dependency), None)
    is_read = not any(one.traced_only for one in first.findings)
    if is_settled and is_read and (report.traced or not pointed):
        return first
    if traced and traced.package.version:
        installed = environment.package_of(traced.path).version
        if installed not in (None, traced.package.version):
            limit = "The environment has another version of the package than the trace, so its source was not read."
            return replace(first, limits=(*first.limits, limit))
    wider = with_packages(tree, environment, pointed)
    if wider is tree:
        return first
    second = answer(report, wider, with_replay)
    if traced and is_settled and (second.verdict is not Verdict.LOCATED or not second.findings[0].dependency):
        return replace(first, findings=(traced_in_package(wider, report) or first.findings[0],))
    if _is_better(second, first):
        return second
    return first if is_settled else replace(first, limits=tuple(dict.fromkeys((*first.limits, *wider.limits))))


def explain_with_packages(
    tree: SourceTree, path: str, line: int, report: Report | None, environment: Environment, errors: frozenset[Error]
) -> Explanation:
    if is_installed(path):
        wider = with_packages(tree, environment, [import_name(path.removeprefix(INSTALLED))])
        return explain(wider, path, line, report, errors)
    first = explain(tree, path, line, report, errors)
    if first.ruling.outcome in (Outcome.CONFIRMED, Outcome.NOT_A_WRITE):
        return first
    wider = with_packages(tree, environment, _pointed_at(report or Report(), tree))
    if wider is tree:
        return first
    second = explain(wider, path, line, report, errors)
    return second if second.ruling.outcome in (Outcome.CONFIRMED, Outcome.REFUTED) else first
