"""Puts the answer together: search, verdict, fix and replay."""

from __future__ import annotations

from dataclasses import replace

from bot.analysis.events import Trace
from bot.analysis.interpreter import Interpreter
from bot.analysis.repository import Codebase
from bot.diagnosis.findings import finding_of, places_of
from bot.diagnosis.pasted import corrected_code, with_pasted_code
from bot.diagnosis.ranking import disputes_trace, is_traced
from bot.diagnosis.search import Search
from bot.diagnosis.setting import setting_of
from bot.diagnosis.traced import traced_finding
from bot.diagnosis.verdict import Cause, causes_of, judge
from bot.fixes import propose
from bot.fixes.request import FixRequest
from bot.model.diagnosis import Diagnosis, Facts, Finding, Fix, PastedCause, Verdict
from bot.model.report import Report
from bot.rulebook.rules import load_rules, rule_for_report
from bot.source import SourceTree

_IMPORT_STEPS = 40_000
_PARTIAL = "The analysis used up its step budget before it had read everything."


def _finding(search: Search, cause: Cause) -> Finding:
    candidate, setting = cause.candidate, search.setting
    is_certain = setting.torch == candidate.version
    finding = finding_of(
        search.tree, candidate.hazard, cause.companions, setting.torch if is_certain else None, search.report
    )
    twins = places_of(search.tree, (twin.hazard.write.site for twin in cause.twins))
    return replace(finding, clues=tuple(candidate.evidence.clues), twins=twins)


def _with_fix(search: Search, cause: Cause, finding: Finding) -> Finding:
    candidate, setting = cause.candidate, search.setting

    def reanalyse(tree: SourceTree) -> Trace:
        trace, entry = candidate.hazard.trace, candidate.entry
        # The first run may have found its imports already done by another entry point.
        budget = entry.budget if trace.exhausted and entry.kind == "script" else entry.budget + _IMPORT_STEPS
        is_applied = bool(trace.backwards) and trace.steps_after(trace.backwards[-1])
        entry = replace(entry, backwards=len(trace.backwards), until_step=is_applied, budget=budget)
        return Interpreter(Codebase(tree), search.contexts[candidate.hazard.trace]).run(entry)

    request = FixRequest(
        search.tree,
        candidate.hazard,
        cause.companions,
        tuple(search.hazards[candidate.hazard.trace]),
        load_rules()[finding.rule].strategies,
        candidate.version,
        setting.torch == candidate.version,
        reanalyse,
    )
    result = propose(request)
    return replace(finding, fix=result) if isinstance(result, Fix) else replace(finding, no_fix_reason=result.reason)


def _with_replay(search: Search, cause: Cause, finding: Finding) -> Finding:
    from bot.replay import replay

    strategy = finding.fix.strategy if finding.fix else None
    outcome = replay(cause.candidate.hazard.chain, strategy, cause.candidate.version, search.setting.context.device)
    if outcome.status == "contradicted":
        return replace(finding, replay=outcome, fix=None, no_fix_reason="Real torch did not bear the analysis out.")
    return replace(finding, replay=outcome)


def _conclude(search: Search, with_replay: bool) -> tuple[Verdict, list[Finding]]:
    setting = search.setting
    verdict, causes = judge(causes_of(search, search.explore()))
    is_borne_out = verdict is Verdict.LOCATED and is_traced(causes[0].candidate.hazard, setting)
    if not is_borne_out and (traced := traced_finding(search.tree, search.report, setting)):
        rivals = [cause for cause in causes if disputes_trace(cause.candidate, setting)]
        if rivals:  # the block may be forged, or come from another revision
            return Verdict.SUSPECTS, [_finding(search, rivals[0]), replace(traced, fix=None)]
        return Verdict.LOCATED, [traced]
    findings = [_finding(search, cause) for cause in causes]
    if verdict not in (Verdict.LOCATED, Verdict.IN_REPORT):
        return verdict, findings
    finding = _with_fix(search, causes[0], findings[0])
    if with_replay:
        finding = _with_replay(search, causes[0], finding)
    if finding.replay is None or finding.replay.status != "contradicted":
        return verdict, [finding]
    return (Verdict.SUSPECTS, [finding]) if verdict is Verdict.LOCATED else (Verdict.UNLOCATED, [])


def answer(report: Report, tree: SourceTree, with_replay: bool) -> Diagnosis:
    setting = setting_of(report, tree)
    search = Search(with_pasted_code(tree, report), report, setting)
    verdict, findings = _conclude(search, with_replay)
    limits = (*report.limits, *tree.limits)
    if verdict is Verdict.IN_REPORT:
        pasted = PastedCause(findings[0], corrected_code(findings[0]))
        return Diagnosis(verdict, report, pasted=pasted, unreadable=tree.unreadable, limits=limits)
    rule = None if findings else rule_for_report(report)
    is_partial = search.is_partial and verdict is not Verdict.LOCATED
    return Diagnosis(
        verdict,
        report,
        tuple(findings),
        rule.id if rule else None,
        Facts(torch=setting.torch),
        setting.backward_is_foreign,
        unreadable=tree.unreadable,
        limits=(*limits, *([_PARTIAL] if is_partial else [])),
    )
