"""Puts the answer together: search, verdict, fix and replay."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from bot.diagnosis.dependency import with_dependency, with_own_fix
from bot.diagnosis.findings import finding_of, places_of, with_fix
from bot.diagnosis.line_ids import id_of, lines_with
from bot.diagnosis.pasted import corrected_code, with_pasted_code
from bot.diagnosis.raised import raised_findings
from bot.diagnosis.replaying import chain_of
from bot.diagnosis.traced import traced_finding, with_traced_origin
from bot.diagnosis.traced_package import blame_package, traced_in_package
from bot.faults.overwritten import OverwrittenSave
from bot.internal_errors import internal_errors
from bot.judge import evidence as signs
from bot.judge.candidates import Candidate, disputes_trace, is_traced
from bot.judge.clues import Clues, clues_of
from bot.judge.inquiry import Inquiry
from bot.judge.verdict import Cause, causes_of, judge, shortlist
from bot.model.diagnosis import Diagnosis, Facts, Finding, PastedCause, Verdict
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
    if is_traced(candidate.fault, clues):
        finding = with_traced_origin(finding, inquiry.tree, clues)
    return replace(
        with_dependency(finding, inquiry.tree, candidate.fault),
        clues=candidate.evidence.clues,
        against=candidate.evidence.contradictions,
        twins=places_of(inquiry.tree, (twin.fault.site for twin in cause.twins)),
        if_called=_condition(clues, candidate),
        is_unmatched=not candidate.evidence.clues and candidate.entry.path != PASTED,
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


def _conclude(
    inquiry: Inquiry, with_replay: bool, may_blame: Callable[[Finding], bool]
) -> tuple[Verdict, list[Finding]]:
    inquiry.explore()
    search, clues = inquiry.search, inquiry.clues
    ranked = causes_of(search, shortlist(search, inquiry.candidates, clues))
    verdict, causes = judge(ranked, inquiry.has_unchecked_rivals)
    is_borne_out = verdict is Verdict.LOCATED and is_traced(causes[0].candidate.fault, clues)
    is_settled = verdict is Verdict.IN_REPORT or (verdict is Verdict.LOCATED and not clues.backward_frames)
    is_settled |= bool(causes) and _is_where_raised(causes[0].candidate)
    traced = None if is_borne_out else traced_finding(inquiry.tree, clues.report, clues)
    traced = traced if traced and may_blame(traced) else None
    if not is_settled and not traced:
        by_traceback, raised = raised_findings(inquiry)
        if raised := list(filter(may_blame, raised)):
            return Verdict.SUSPECTS if inquiry.withdrawn else by_traceback, raised
    if traced:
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
        if inquiry.withdrawn and not is_borne_out:  # that a likelier line was rejected is no evidence for this one
            others = judge(ranked, rivals_unchecked=True)[1][1:]
            return Verdict.SUSPECTS, [finding, *(_finding(inquiry, cause) for cause in others)]
        return verdict, [finding]
    return (Verdict.SUSPECTS, [finding]) if verdict is Verdict.LOCATED else (Verdict.UNLOCATED, [])


def answer(report: Report, tree: SourceTree, with_replay: bool, withdrawn: frozenset[str] = frozenset()) -> Diagnosis:
    """The search is repeated without the withdrawn lines only if it blames one, so they weaken no other answer."""
    clues, source = clues_of(report, tree), with_pasted_code(tree, report)
    diagnosis = _answer(Inquiry(source, clues), tree, with_replay, frozenset())
    blamed = [diagnosis.pasted.finding] if diagnosis.pasted else diagnosis.findings
    places = lines_with(source, withdrawn)
    if rejected := [finding.write for finding in blamed if finding.line_id in withdrawn]:
        places |= {(place.path, place.line): place for place in rejected if not place.code}  # in an unread package
        diagnosis = _answer(Inquiry(source, clues, places), tree, with_replay, withdrawn)
    return replace(diagnosis, withdrawn=tuple(places.values()))


def _answer(inquiry: Inquiry, tree: SourceTree, with_replay: bool, withdrawn: frozenset[str]) -> Diagnosis:
    def may_blame(finding: Finding) -> bool:
        return not withdrawn or id_of(inquiry.tree, finding.write) not in withdrawn

    clues, report = inquiry.clues, inquiry.clues.report
    concluded = _conclude(inquiry, with_replay, may_blame)
    verdict, findings = blame_package(tree, report, *concluded)
    if not all(map(may_blame, findings)):
        verdict, findings = concluded
    findings = [replace(finding, line_id=id_of(inquiry.tree, finding.write)) for finding in findings]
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
