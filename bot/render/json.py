"""A diagnosis as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from bot.model.diagnosis import Dependency, Diagnosis, Explanation, Finding, Fix, Place
from bot.model.outcomes import Outcome
from bot.model.report import ErrorMessage, Report
from bot.render.markdown import Permalink, render_comment

SCHEMA = 1


def render_json(diagnosis: Diagnosis, permalink: Permalink | None = None) -> str:
    """ASCII only, so that bytes that are not UTF-8 survive as surrogate escapes."""
    pasted = diagnosis.pasted
    answer = {
        "schema": SCHEMA,
        "detected": diagnosis.report.detected,
        "error": diagnosis.error,
        "verdict": diagnosis.verdict.value,
        "excluded": diagnosis.excluded,
        "report": _report(diagnosis.report),
        "findings": [finding_json(finding) for finding in diagnosis.findings],
        "rule": diagnosis.rule,
        "outside": diagnosis.outside,
        "pasted": pasted and {"finding": finding_json(pasted.finding), "corrected": pasted.corrected},
        "faulty_release": diagnosis.faulty_release,
        "fixed_in": diagnosis.fixed_in,
        "unreadable": [{"path": path, "reason": reason} for path, reason in diagnosis.unreadable],
        "limits": diagnosis.limits,
        "coverage": {
            "writes": diagnosis.coverage.writes,
            **{one.value: diagnosis.coverage.count(one) for one in Outcome if one is not Outcome.NOT_A_WRITE},
        },
        "comment": render_comment(diagnosis, permalink) or None,
    }
    return json.dumps(answer, indent=2) + "\n"


def render_explanation(explanation: Explanation) -> str:
    ruling = explanation.ruling
    answer = {
        "schema": SCHEMA,
        "path": explanation.path,
        "line": explanation.line,
        "outcome": ruling.outcome,
        "error": explanation.finding and explanation.finding.error,
        "reason": ruling.reason,
        "gaps": [gap._asdict() for gap in ruling.gaps],
        "predicted": explanation.predicted,
        "fits": explanation.fits,
        "finding": explanation.finding and finding_json(explanation.finding),
    }
    return json.dumps(answer, indent=2) + "\n"


def finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "error": finding.error,
        **_place(finding.write),
        "origin": finding.origin and _place(finding.origin),
        "saved_at": finding.saved_at and _place(finding.saved_at),
        "backward_at": finding.backward_at and _place(finding.backward_at),
        "via": [_place(place) for place in finding.via],
        "also": [_place(place) for place in finding.also],
        "twins": [_place(place) for place in finding.twins],
        "clues": finding.clues,
        "guesses": finding.guesses,
        "against": finding.against,
        "if_called": finding.if_called,
        "fix": finding.fix and _fix(finding.fix),
        "no_fix_reason": finding.no_fix_reason,
        "replay": finding.replay and asdict(finding.replay),
        "traced_only": finding.traced_only,
        "dependency": finding.dependency and _dependency(finding.dependency),
    }


def _dependency(dependency: Dependency) -> dict[str, Any]:
    return {
        **asdict(dependency.package),
        "path": dependency.path,
        "called_at": dependency.called_at and _place(dependency.called_at),
        "upstream": dependency.upstream and _fix(dependency.upstream),
        "no_upstream_reason": dependency.no_upstream_reason,
    }


def _report(report: Report) -> dict[str, Any]:
    error = report.error or ErrorMessage()
    details = ("grad_fn", "shape", "dtype", "device", "output_index", "version", "expected_version")
    return {**{name: getattr(error, name) for name in details}, "torch": report.torch, "tried": sorted(report.tried)}


def _place(place: Place) -> dict[str, Any]:
    return {name: getattr(place, name) for name in ("path", "line", "end_line", "function", "code")}


def _fix(fix: Fix) -> dict[str, Any]:
    return {
        "safety": fix.safety,
        "strategy": fix.strategy.value,
        "summary": fix.summary,
        "caveats": fix.caveats,
        "diff": fix.diff,
    }
