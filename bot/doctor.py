"""The entry points that the CLI and the App share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from bot.internal_errors import gap_for, internal_errors
from bot.model.diagnosis import Diagnosis, Explanation, Verdict
from bot.model.kinds import ALL_ERRORS, Error
from bot.model.outcomes import Outcome, Ruling
from bot.model.report import Report
from bot.source import SourceTree

if TYPE_CHECKING:
    from bot.source.environment import Environment


def diagnose(
    report: Report,
    tree: SourceTree | None,
    *,
    replay: bool = False,
    errors: Iterable[str] = ALL_ERRORS,
    withdrawn: Iterable[str] = (),
) -> Diagnosis:
    """Answer a report on one of `errors`. Without a tree, only the message and any pasted code are read.

    `withdrawn` holds the `line_id` of earlier findings whose lines are not to be blamed again.
    """
    wanted = _errors_named(errors)
    if report.error is None or report.error.kind not in wanted:
        return Diagnosis(Verdict.NOT_DETECTED, report, excluded=report.detected)
    from bot.diagnosis.answer import answer

    try:
        return answer(report, tree or SourceTree.from_files({}), replay, frozenset(withdrawn))
    except Exception as error:
        return Diagnosis(Verdict.UNLOCATED, report, limits=(*report.limits, *internal_errors([gap_for(error)])))


def follow_into_packages(
    diagnosis: Diagnosis, tree: SourceTree, environment: Environment, *, replay: bool = False
) -> Diagnosis:
    """The same answer, or a better one that the installed packages give. Only for the user's own machine."""
    from bot.diagnosis.environment import reconsider

    try:
        return reconsider(diagnosis, tree, environment, replay)
    except Exception as error:
        return replace(diagnosis, limits=(*diagnosis.limits, *internal_errors([gap_for(error)])))


def explain(
    tree: SourceTree,
    path: str,
    line: int,
    report: Report | None = None,
    environment: Environment | None = None,
    *,
    errors: Iterable[str] = ALL_ERRORS,
) -> Explanation:
    """Check one line of a Python file or notebook for `errors`. A report supplies options, and a message to compare."""
    from bot.diagnosis import explanation

    wanted = _errors_named(errors)
    if report and report.error and report.error.kind not in wanted:
        raise ValueError(f"the report is about {report.error.kind}, which `errors` leaves out")
    try:
        if environment:
            from bot.diagnosis.environment import explain_with_packages

            return explain_with_packages(tree, path, line, report, environment, wanted)
        return explanation.explain(tree, path, line, report, wanted)
    except Exception as error:
        gap = gap_for(error, path, line)
        return Explanation(path, line, Ruling(Outcome.UNKNOWN, gap.detail, (gap,)))


def _errors_named(names: Iterable[str]) -> frozenset[Error]:
    given = {names} if isinstance(names, str) else set(names)
    if not given or not given <= ALL_ERRORS:
        raise ValueError(f"`errors` takes one or more of {', '.join(Error)}, not {sorted(map(str, given))}")
    return frozenset(map(Error, given))
