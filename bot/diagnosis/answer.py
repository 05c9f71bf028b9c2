"""Puts the answer together: search, verdict, fix and replay."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from bot.diagnosis.dependency import with_dependency, with_own_fix
from bot.diagnosis.findings import finding_of, places_of, with_fix
from bot.diagnosis.pasted import corrected_code, with_pasted_code
from bot.diagnosis.raised import raised_findings
from bot.diagnosis.replaying import chain_of
from bot.diagnosis.traced import traced_finding
from bot.diagnosis.traced_package import blame_package, traced_in_package
from bot.faults.overwritten import OverwrittenSave
from bot.internal_errors import internal_errors
from bot.judge import evidence as signs
from bot.judge.candidates import Candidate, disputes_trace, is_traced
from bot.judge.clues import Clues, clues_of
from bot.judge.inquiry import Inquiry
from bot.judge.verdict import Cause, causes_of, judge, shortlist
from bot.model.diagnosis import Diagnosis, Facts, Finding, PastedCause, Verdict
from bot.model.kinds import Error
from bot.model.report import PASTED, Report
from bot.rulebook.rules import load_rules, rule_for_report
from bot.source import SourceTree

_PARTIAL = "The analysis used up its step budget before it had checked every write that may fit."


def _condition(clues: Clues, candidate: Candidate) -> str | None:
    """What the reporter's script has to call, unless the run that we followed is theirs or the repository's own."""
    entry, backward = candidate.entry, candidate.fault.backward
    is_shown = any(map(candidate.evidence.has, (signs.SAME_BACKWARD, signs.RAISED_HERE, signs.RAISED_NEARBY)))
    if entry.path == PASTED or is_traced(candidate.fault, clues) or is_shown:
        return None
    if entry.kind != "script":
        return None if clues.backward_is_ours or (backward and not backward.assumed) else entry.name
    return candidate.fault.site.call.function if clues.backward_is_foreign else None


def _finding(inquiry: Inquiry, cause: Cause) -> Finding:
    candidate, clues = cause.candidate, inquiry.clues
    torch = clues.torch if clues.torch == candidate.version else None
    finding = finding_of(inquiry.tree, candidate.fault, cause.companions, torch, clues.report)
    return replace(
        with_dependency(finding, inquiry.tree, candidate.fault),
        clues=candidate.evidence.clues,
        against=candidate.evidence.contradictions,
        twins=places_of(inquiry.tree, (twin.fault.site for twin in cause.twins)),
        if_called=_condition(clues, candidate),
    )


def _with_replay(clues: Clues, candidate: Candidate, finding: Finding) -> Finding:
    from bot.replay import replay

    fault = candidate.fault
    chain = fault.chain if isinstance(fault, OverwrittenSave) else chain_of(fault)
    strategy = finding.fix.strategy if finding.fix else None
    version = candidate.version if isinstance(fault, OverwrittenSave) else clues.torch
    outcome = replay(chain, strategy, version, clues.context.device)
    if outcome.status == "contradicted":
        return replace(finding, replay=outcome, fix=None, no_fix_reason="Real torch did not bear the analysis out.")
    return replace(finding, replay=outcome)


def _is_where_raised(candidate: Candidate) -> bool:
    shown = (signs.RAISED_HERE, signs.RAISED_NEARBY, signs.POINTED_AT)
    return any(map(candidate.evidence.has, shown)) and not candidate.evidence.contradictions


def _conclude(inquiry: Inquiry, with_replay: bool) -> tuple[Verdict, list[Finding]]:
    inquiry.explore()
    search, clues = inquiry.search, inquiry.clues
    verdict, causes = judge(
        causes_of(search, shortlist(search, inquiry.candidates, clues)), inquiry.has_unchecked_rivals
    )
    is_borne_out = verdict is Verdict.LOCATED and is_traced(causes[0].candidate.fault, clues)
    is_settled = verdict is Verdict.IN_REPORT or (verdict is Verdict.LOCATED and not clues.backward_frames)
    is_settled |= bool(causes) and _is_where_raised(causes[0].candidate)
    if not is_settled and (raised := raised_findings(inquiry))[1]:
        return raised
    is_overwritten_save = Error.OVERWRITTEN_SAVE in clues.context.errors
    if is_overwritten_save and not is_borne_out and (traced := traced_finding(inquiry.tree, clues.report, clues)):
        rivals = [cause for cause in causes if disputes_trace(cause.candidate, clues)]
        if rivals:  # the block may be forged, or come from another revision
            return Verdict.SUSPECTS, [_finding(inquiry, rivals[0]), replace(traced, fix=None)]
        return Verdict.LOCATED, [traced]
    findings = [_finding(inquiry, cause) for cause in causes]
    if verdict not in (Verdict.LOCATED, Verdict.IN_REPORT):
        return verdict, findings
    best, is_stated = causes[0].candidate, clues.torch == causes[0].candidate.version
    search.ledger.credit(best.fault, is_reported=True)
    finding = with_own_fix(findings[0], search, best.entry, best.fault, causes[0].companions, best.version, is_stated)
    if with_replay:
        finding = _with_replay(clues, best, finding)
    if finding.replay is None or finding.replay.status != "contradicted":
        return verdict, [finding]
    return (Verdict.SUSPECTS, [finding]) if verdict is Verdict.LOCATED else (Verdict.UNLOCATED, [])


def answer(report: Report, tree: SourceTree, with_replay: bool) -> Diagnosis:
    clues = clues_of(report, tree)
    inquiry = Inquiry(with_pasted_code(tree, report), clues)
    verdict, findings = blame_package(tree, report, *_conclude(inquiry, with_replay))
    is_partial = inquiry.is_partial and verdict in (Verdict.SUSPECTS, Verdict.UNLOCATED)
    limits = (*report.limits, *tree.limits, *[_PARTIAL] * is_partial, *internal_errors(inquiry.search.gaps))
    diagnosis = Diagnosis(verdict, report, limits=limits, coverage=inquiry.coverage(), unreadable=tree.unreadable)
    if verdict is Verdict.IN_REPORT:
        return replace(diagnosis, pasted=PastedCause(findings[0], corrected_code(findings[0])))
    rule = None if findings else rule_for_report(report)
    return replace(
        diagnosis,
        findings=tuple(findings),
        rule=rule.id if rule else None,
        facts=Facts(torch=clues.torch),
        outside=clues.backward_is_foreign,
    )


def patched_findings(report: Report, tree: SourceTree) -> Iterator[Finding]:
    """The write that a trace block names, once for each different patch that reading finds, the best first."""
    if packaged := traced_in_package(tree, report):
        yield from [packaged] if packaged.fix else []
        return
    clues = clues_of(report, tree)
    inquiry = Inquiry(tree, clues)
    inquiry.explore()
    search, diffs = inquiry.search, set[str]()
    traced = sorted((one for one in inquiry.candidates if is_traced(one.fault, clues)), key=lambda one: one.penalty)
    for cause in causes_of(search, traced)[:1]:
        best, finding = cause.candidate, _finding(inquiry, cause)
        strategies = load_rules()[finding.rule].strategies
        for tried in (strategies, *((one,) for one in strategies)):
            patched = with_fix(finding, search, best.entry, best.fault, cause.companions, best.version, True, tried)
            if patched.fix and patched.fix.diff not in diffs:
                diffs.add(patched.fix.diff)
                yield patched
