"""A scan as GitHub Actions workflow commands, which show on the lines of a pull request."""

from __future__ import annotations

from bot.model.diagnosis import Place
from bot.model.scan import Alarm, Scan
from bot.render import wording
from bot.render.escape import one_line, visible

_IN_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def render_annotations(scan: Scan) -> str:
    return "".join(map(_commands, scan.alarms))


def paragraphs(alarm: Alarm) -> list[str]:
    """What an alarm says where it is shown on its own line."""
    finding, advice = alarm.finding, wording.advice_for(alarm.finding)
    saved = finding.saved_at
    parts = [f"This overwrites a tensor saved at {one_line(saved.path)}:{saved.line}." if saved else "This line fails."]
    if does := wording.roles(finding):
        parts = [f"This {does.line}."]
        if origin := finding.origin:
            parts[0] += f" {one_line(origin.path)}:{origin.line} {does.origin}."
    elif origin := finding.origin:
        parts[0] += f" The write is set up at {one_line(origin.path)}:{origin.line}."
    change = f"Fix ({finding.fix.safety}): {wording.sentence(finding.fix.summary)}" if finding.fix else advice.change
    caveats = " ".join(map(wording.sentence, finding.fix.caveats if finding.fix else ()))
    return [part for part in (*parts, advice.cause, change, caveats, alarm.doubt) if part]


def render_message(level: str, text: str) -> str:
    """An annotation of the whole run."""
    return _command(level, {"title": "inplace-doctor"}, [text])


def _commands(alarm: Alarm) -> str:
    """A pull request shows only the annotations on or near its changed lines."""
    write, fix = alarm.finding.write, alarm.finding.fix
    parts = [*paragraphs(alarm), *([fix.diff.replace("\r\n", "\n").rstrip("\n")] if fix else [])]
    text = _on_line(alarm, write, parts)
    if alarm.changed_at:
        lead = f"Since this change, {one_line(write.path)}{write.position} fails. Of that line:"
        text += _on_line(alarm, alarm.changed_at, [lead, *parts])
    return text


def _on_line(alarm: Alarm, place: Place, parts: list[str]) -> str:
    properties = {
        "file": visible(place.path),
        "line": str(place.line),
        "endLine": str(place.end_line),
        "title": f"inplace-doctor: {alarm.finding.rule}",
    }
    return _command("error" if alarm.is_proven else "warning", properties, parts)


def _command(level: str, properties: dict[str, str], parts: list[str]) -> str:
    listed = ",".join(f"{name}={value.translate(_IN_PROPERTY)}" for name, value in properties.items())
    message = visible("\n\n".join(parts)).translate(_IN_MESSAGE)
    return f"::{level} {listed}::{message}\n"
