"""A backlog as a table on a terminal, as a job's summary, and as JSON."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import NamedTuple
from urllib.parse import quote

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bot.model.backlog import Backlog, Cause, Posted
from bot.model.diagnosis import SETTLED, Place, Verdict
from bot.render import escape, wording
from bot.render.json import SCHEMA, finding_json
from bot.render.page import Page, styled
from bot.render.terminal import print_finding

MAX_SUMMARY_BYTES = 900_000  # GitHub drops a step's summary of over 1 MiB
_WITHOUT_A_CAUSE = {
    Verdict.IN_REPORT: ("in code pasted in the issue", "each has its own"),
    Verdict.SUSPECTS: ("not settled", "suspects only"),
    Verdict.UNLOCATED: ("not found", "no line"),
}

Outcomes = Mapping[int, Posted]
Naming = Callable[[Iterable[int]], str]


class _Row(NamedTuple):
    numbers: list[int]
    cause: Cause | str
    state: str  # Markdown


def render_json(backlog: Backlog, posted: Outcomes) -> str:
    cause_of = {number: cause.id for cause in backlog.causes for number in cause.numbers}
    answer = {
        "schema": SCHEMA,
        "repository": backlog.repository,
        "commit": backlog.commit,
        "issues_read": backlog.issues_read,
        "issues": [
            {
                "number": entry.number,
                "verdict": entry.diagnosis.verdict,
                "cause": cause_of.get(entry.number),
                "error": entry.diagnosis.error,
                "limits": entry.diagnosis.limits,
                "held": entry.held,
                "posted": asdict(posted[entry.number]) if entry.number in posted else None,
            }
            for entry in backlog.entries
        ],
        "causes": [
            {
                "cause": cause.id,
                "issues": cause.numbers,
                "verdict": cause.diagnosis.verdict,
                "fixed_in": cause.diagnosis.fixed_in,
                "finding": finding_json(cause.finding),
            }
            for cause in backlog.causes
        ],
        "limits": backlog.limits,
    }
    return json.dumps(answer, indent=2) + "\n"


def print_backlog(backlog: Backlog, console: Console | None = None) -> None:
    page, console = Page(console), console or Console()
    page.say(headline(backlog))
    if rows := _rows(backlog):
        table = Table(box=None, padding=(0, 2, 0, 0), pad_edge=False)
        for heading in ("Issues", "Cause", "State"):
            table.add_column(heading, overflow="fold", max_width=32 if heading == "Issues" else None)
        for numbers, cause, state in rows:
            where = cause if isinstance(cause, str) else escape.one_line(_label(cause.finding.write))
            table.add_row(Text(_plainly(numbers)), Text(where), styled(state))
        console.print()
        console.print(table)
    for cause in _unfixed(backlog):
        page.block([Text(f"{_plainly(cause.numbers)}:", "bold")])
        print_finding(cause.finding, console)
    for note in _notes(backlog, _plainly):
        page.say(note)


def render_summary(backlog: Backlog, posted: Outcomes | None, closing: str) -> str:
    """Markdown. `posted` is None after a dry run."""

    def linked(numbers: Iterable[int]) -> str:
        return ", ".join(f"[#{number}]({escape.url(backlog.url)}/issues/{number})" for number in numbers)

    def place(cause: Cause) -> str:
        write = cause.finding.write
        path = quote(write.path, errors="surrogateescape")
        address = escape.url(f"{backlog.url}/blob/{cause.entries[0].commit}/{path}#L{write.line}")
        return f"[{escape.code(_label(write))}]({address})"

    cells = (
        (linked(numbers), cause if isinstance(cause, str) else place(cause), state)
        for numbers, cause, state in _rows(backlog)
    )
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in cells]
    table = "\n".join(["| Issues | Cause | State |", "|---|---|---|", *lines]) if lines else ""
    outcomes = describe_posting(posted, linked) if posted is not None else []
    parts = ["## inplace-doctor: the backlog", headline(backlog), table, *outcomes, closing, *_notes(backlog, linked)]
    parts += [_patch(cause, f"{place(cause)}: {linked(cause.numbers)}") for cause in _unfixed(backlog)]
    text, room = "", MAX_SUMMARY_BYTES
    for part in filter(None, parts):
        if (room := room - len(part.encode()) - 2) < 0:
            return f"{text}The rest is too long to show here. `inplace-doctor backlog` prints it all.\n"
        text += f"{part}\n\n"
    return text


def headline(backlog: Backlog) -> str:
    settled = sum(entry.diagnosis.verdict in SETTLED for entry in backlog.entries)
    read = f"{_counted(backlog.issues_read, 'issue')} of {escape.code(backlog.repository)}"
    if not backlog.entries:
        return f"No report of these errors among {read}."
    return f"**{_counted(len(backlog.entries), 'report')}** among {read}, {settled} with a settled line."


def describe_posting(posted: Outcomes, name: Naming | None = None) -> list[str]:
    name = name or _plainly
    counts = Counter(outcome.status for outcome in posted.values())
    summary = (
        f"Posted {_counted(counts['posted'], 'answer')}, updated {counts['updated']}, "
        f"and left {counts['unchanged']} as they were."
    )
    if pulls := sorted({outcome.pull_request for outcome in posted.values() if outcome.pull_request}):
        summary += f" Pull requests: {name(pulls)}."
    skipped = ((number, each.reason) for number, each in posted.items() if each.status in ("silent", "gone"))
    return [summary, *(f"Not answered ({reason}): {name(numbers)}." for reason, numbers in _by_text(skipped))]


def _rows(backlog: Backlog) -> list[_Row]:
    rows = [_Row(cause.numbers, cause, _state(cause)) for cause in backlog.causes]
    for verdict, (cause, state) in _WITHOUT_A_CAUSE.items():
        if numbers := [entry.number for entry in backlog.entries if entry.diagnosis.verdict is verdict]:
            rows.append(_Row(numbers, cause, state))
    return rows


def _state(cause: Cause) -> str:
    diagnosis, finding = cause.diagnosis, cause.finding
    if diagnosis.verdict is Verdict.ALREADY_FIXED:
        fixed = f"in {escape.code(diagnosis.fixed_in)}" if diagnosis.fixed_in else "on the default branch"
        return f"already fixed {fixed}; the line is that of {escape.code(diagnosis.faulty_release or '')}"
    patch = "no patch" if finding.fix is None else "safe patch" if finding.fix.safety == "safe" else "patch to review"
    if all(entry.diagnosis.findings[0].if_called for entry in cause.entries):
        return f"{patch}; if the reporter's script calls {escape.code(finding.if_called or '')}"
    return patch


def _patch(cause: Cause, heading: str) -> str:
    finding, fix = cause.finding, cause.finding.fix
    if fix is None:
        return f"### {heading}\n\nNo patch is offered. {wording.sentence(finding.no_fix_reason or '')}"
    caveats = "".join(f"\n- {wording.sentence(caveat)}" for caveat in fix.caveats)
    also = ", ".join(escape.code(_label(place)) for place in finding.also)
    summary = wording.sentence(fix.summary) + f" The same run would then fail on {also}." * bool(also)
    return f"### {heading}\n\n{summary}\n\n{escape.fence(fix.diff, 'diff')}\n{caveats}".rstrip()


def _notes(backlog: Backlog, name: Naming) -> list[str]:
    settled = [entry for entry in backlog.entries if entry.diagnosis.verdict in SETTLED]
    held = _by_text((entry.number, entry.held) for entry in settled if entry.held)
    partial = _by_text((entry.number, limit) for entry in backlog.entries for limit in entry.diagnosis.limits)
    unread = {path for entry in backlog.entries for path, _ in entry.diagnosis.unreadable}
    return [
        *(f"Not to be answered ({reason}): {name(numbers)}." for reason, numbers in held),
        *(f"Partial for {name(numbers)}: {wording.sentence(limit)}" for limit, numbers in partial),
        *[f"{_counted(len(unread), 'file')} could not be read in full; `diagnose` names them."] * bool(unread),
        *map(wording.sentence, backlog.limits),
    ]


def _by_text(pairs: Iterable[tuple[int, str]]) -> list[tuple[str, list[int]]]:
    numbers = defaultdict(list)
    for number, text in sorted(pairs):
        numbers[text].append(number)
    return list(numbers.items())


def _unfixed(backlog: Backlog) -> list[Cause]:
    return [cause for cause in backlog.causes if cause.diagnosis.verdict is Verdict.LOCATED]


def _label(place: Place) -> str:
    return place.path + place.position


def _plainly(numbers: Iterable[int]) -> str:
    return ", ".join(f"#{number}" for number in numbers)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
