"""A scan as JSON. Each finding has the form that `diagnose` gives it."""

from __future__ import annotations

import json

from bot.model.scan import Alarm, Scan
from bot.render.json import SCHEMA, finding_json


def render_json(scan: Scan) -> str:
    answer = {
        "schema": SCHEMA,
        "torch": scan.torch_name,
        "files": scan.files,
        "lines": scan.lines,
        "findings": [_alarm(alarm, scan) for alarm in scan.alarms],
        "fixed": [finding_json(finding) for finding in scan.fixed],
        "ignored": scan.ignored,
        "unreadable": [{"path": path, "reason": reason} for path, reason in scan.unreadable],
        "limits": scan.limits,
    }
    return json.dumps(answer | ({} if scan.since is None else {"since": scan.since}), indent=2) + "\n"


def _alarm(alarm: Alarm, scan: Scan) -> dict[str, object]:
    found = finding_json(alarm.finding) | {"proven": alarm.is_proven}
    changed = alarm.changed_at and {"path": alarm.changed_at.path, "line": alarm.changed_at.line}
    return found if scan.since is None else found | {"changed_at": changed}
