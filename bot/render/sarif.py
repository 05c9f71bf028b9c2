"""A scan as SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import hashlib
import json
import os
from base64 import b64encode
from collections import Counter
from difflib import SequenceMatcher
from typing import Any
from urllib.parse import quote

from bot import __version__
from bot.model.diagnosis import Facts, FileChange, Finding, Fix, Place
from bot.model.scan import Alarm, Scan
from bot.render.annotations import paragraphs
from bot.render.escape import one_line, visible
from bot.render.wording import roles
from bot.rulebook.rule import Rule
from bot.rulebook.rules import explain, load_rules

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# Brackets would make a link, and braces a placeholder.
_IN_MESSAGE = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
_FINGERPRINTS = ("inplaceDoctorWrite/v1", "primaryLocationLineHash")
_Object = dict[str, Any]


def render_sarif(scan: Scan) -> str:
    rules, seen = load_rules(), Counter[str]()
    problems = [*scan.limits, *(f"Could not read {one_line(path)}: {reason}" for path, reason in scan.unreadable)]
    run = {
        "tool": {"driver": {"name": "inplace-doctor", "version": __version__, "rules": [*map(_rule, rules.values())]}},
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": [{"level": "warning", "message": _message(text)} for text in problems],
            }
        ],
        "results": [_result(alarm, list(rules).index(alarm.finding.rule), seen) for alarm in scan.alarms],
        "properties": {"torch": scan.torch_name},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _message(text: str) -> _Object:
    return {"text": visible(text).translate(_IN_MESSAGE)}


def _rule(rule: Rule) -> _Object:
    text = explain(rule.id, Facts())
    advice = "\n\n".join((text.cause, text.change, text.why_now))
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": text.cause},
        "help": {"text": advice, "markdown": advice},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["correctness", "pytorch"]},
    }


def _result(alarm: Alarm, rule_index: int, seen: Counter[str]) -> _Object:
    finding, does = alarm.finding, roles(alarm.finding)
    related = [
        (finding.saved_at, "saved here"),
        (finding.origin, does.origin if does else "set up here"),
        (finding.backward_at, "needed by this backward"),
        *((place, "also fails here" if does else "also overwritten here") for place in finding.also),
        (alarm.changed_at, "fails since this change"),
    ]
    # GitHub shows a related location only if the message links to it, and reads only its own fingerprint's name.
    links = "; ".join(f"[{label}]({number})" for number, (place, label) in enumerate(related) if place)
    identity = _identity(finding)
    seen[identity] += 1
    result = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": "error" if alarm.is_proven else "warning",
        "message": {"text": "\n\n".join(filter(None, (_message("\n\n".join(paragraphs(alarm)))["text"], links)))},
        "locations": [_location(finding.write)],
        "relatedLocations": [
            {"id": number, **_location(place), "message": _message(label)}
            for number, (place, label) in enumerate(related)
            if place
        ],
        "partialFingerprints": dict.fromkeys(_FINGERPRINTS, f"{identity}:{seen[identity]}"),
        "properties": {"proven": alarm.is_proven},
    }
    return result | ({"fixes": [_fix(finding.fix)]} if finding.fix else {})


def _identity(finding: Finding) -> str:
    """The same after lines are added above the write."""
    write = finding.write
    parts = (finding.rule, write.path, write.function, "".join(write.code.split()))
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _artifact(path: str) -> _Object:
    return {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}


def _location(place: Place) -> _Object:
    first, last = place.code.partition("\n")[0], place.code.rpartition("\n")[2]
    # Columns count UTF-16 code units, from 1.
    start, end = len(first) - len(first.lstrip()) + 1, len(last.encode("utf-16-le", "replace")) // 2 + 1
    region = {"startLine": place.line, "startColumn": start, "endLine": place.end_line, "endColumn": end}
    return {"physicalLocation": {"artifactLocation": _artifact(place.path), "region": region}}


def _fix(fix: Fix) -> _Object:
    return {
        "description": _message(fix.summary),
        "artifactChanges": [
            {"artifactLocation": _artifact(change.path), "replacements": _replacements(change)}
            for change in fix.changes
        ],
        "properties": {"safety": fix.safety},
    }


def _replacements(change: FileChange) -> list[_Object]:
    """As bytes, so that every encoding and line end survives."""
    before, after = change.before.splitlines(keepends=True), change.after.splitlines(keepends=True)
    replacements = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag != "equal":
            offset, length = sum(map(len, before[:start])), sum(map(len, before[start:end]))
            replacements.append(
                {
                    "deletedRegion": {"byteOffset": offset, "byteLength": length},
                    "insertedContent": {"binary": b64encode(b"".join(after[new_start:new_end])).decode()},
                }
            )
    return replacements
