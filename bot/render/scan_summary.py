"""The scan of a pull request as a job's summary. GitHub shows only ten annotations of a kind, and this has the rest."""

from __future__ import annotations

from collections.abc import Callable

from bot.model.diagnosis import Place
from bot.model.scan import Alarm, Scan
from bot.render.annotations import paragraphs
from bot.render.escape import code, fence, one_line, prose, url

_Permalink = Callable[[str, int, int], str]
_HEADING = "### inplace-doctor"
_IGNORE = "`# inplace-doctor: ignore`"
_MOST_LISTED = 50  # GitHub drops a summary of over 1 MB
_LONGEST_DIFF = 4_000


def gaps(scan: Scan) -> list[str]:
    return [*scan.limits, *(f"Could not read {one_line(path)}: {reason}." for path, reason in scan.unreadable)]


def render_summary(scan: Scan, permalink: _Permalink) -> str:
    count, notes = len(scan.alarms), gaps(scan)
    found = f"**{count} new finding{'s' * (count > 1)}**" if count else "No new findings"
    silenced = f" Newly silenced with {_IGNORE}: {scan.ignored}." * bool(scan.ignored)
    blocks = [_HEADING, f"{found} for torch {scan.torch_name}. Python files changed: {scan.files}.{silenced}"]
    blocks += (block for alarm in scan.alarms[:_MOST_LISTED] for block in _blocks(alarm, permalink))
    if count:
        listed = "list them all" if count > _MOST_LISTED else "see this on your machine"
        blocks.append(
            f"To {listed}, run `inplace-doctor scan --since {scan.since}`. `--fix` writes the safe fixes. "
            f"If a finding is wrong, end its line with {_IGNORE}."
        )
    if notes:
        blocks += ["Limits of this check:", "\n".join(f"- {prose(note)}" for note in notes[:_MOST_LISTED])]
    return "\n\n".join(blocks) + "\n"


def render_failure(message: str) -> str:
    return f"{_HEADING}\n\n{prose(message)}\n"


def _blocks(alarm: Alarm, permalink: _Permalink) -> list[str]:
    def link(place: Place) -> str:
        return f"[{code(place.path + place.position)}]({url(permalink(place.path, place.line, place.end_line))})"

    cause = f" fails since the change at {link(alarm.changed_at)}" if alarm.changed_at else ""
    blocks = [f"#### {link(alarm.finding.write)}{cause}", " ".join(map(prose, paragraphs(alarm)))]
    fix = alarm.finding.fix
    return blocks + ([fence(fix.diff, "diff")] if fix and len(fix.diff) <= _LONGEST_DIFF else [])
