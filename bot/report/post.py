"""Reads one post, with its title if it opens the issue."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from bot.model.report import Report
from bot.report import claims
from bot.report.clean import MAX_CHARACTERS, clean, shorten
from bot.report.mentions import code_spans, command_lines, named_files, stated_settings, words_in
from bot.report.message import find_messages, fullest, read_details
from bot.report.neighbours import find_neighbours
from bot.report.pasted_code import find_code
from bot.report.patterns import Pattern
from bot.report.tracebacks import read_tracebacks
from bot.report.versions import failing_version

_LONGEST_TITLE = 2_000
_PRINTED = Pattern(
    r"Traceback \(most recent call last\):?|RuntimeError:|Hint: enable anomaly[^()]{0,200}+"
    r"|inplace-doctor trace v\d(?s:.){0,20000}?end of trace"
)
_RETOLD = Pattern(r"(?i)torch\. ?(?:cuda\. ?)?[a-z]{3,8}tensor(?=[a-z ]{0,20}\[)", ("tensor",))


def read_post(body: str, title: str = "", *, asked: bool = False) -> Report:
    """`asked`: someone called for a diagnosis, so the error counts even if the post calls it solved."""
    limits: tuple[str, ...] = ()
    if len(body) > MAX_CHARACTERS:
        limits = (
            f"The report is longer than {MAX_CHARACTERS:,} characters; "
            "only its ends and the part round the error were read.",
        )
    text, heading = clean(shorten(body)), clean(title[:_LONGEST_TITLE])
    messages, title_messages = find_messages(text), find_messages(heading)
    if not messages and not title_messages:  # the overwritten save comes first, wherever it stands
        messages, title_messages = find_neighbours(text), find_neighbours(heading)
    error = fullest(message.details for message in messages + title_messages)
    chosen = next((message for message in messages if message.details is error), messages[0] if messages else None)
    tracebacks = read_tracebacks(text, messages, chosen)

    printed = [
        *tracebacks.spans,
        *((each.start, each.end) for each in messages),
        *(each.span() for each in _PRINTED.all(text)),
    ]
    rest = _without(text, printed)
    code = find_code(rest)
    heading_prose = _without(heading, [(each.start, each.end) for each in title_messages])
    prose = _without(rest, [(block.start, block.end) for block in code]) + "\n\n" + heading_prose
    commands = command_lines(prose)
    files, places = named_files(rest + "\n\n" + heading_prose)

    if error and not error.wordings and error.shape is None and not messages and (retold := _RETOLD.search(text)):
        error = fullest([error, read_details(text[retold.start() : retold.start() + 300])])
    solved = bool(messages) and not asked and not title_messages and claims.is_already_solved(text, messages)
    report = Report(
        error=None if solved else error,
        torch=failing_version(text, heading),
        backward_frames=tracebacks.backward,
        forward_frames=tracebacks.forward,
        anomaly_node=tracebacks.anomaly_node,
        files=files,
        places=places,
        commands=commands,
        words=words_in(prose),
        settings=stated_settings(prose, rest, commands),
        code=tuple(dict.fromkeys(block.code for block in code)),
        tried=claims.tried_remedies(prose),
        own_changes=claims.has_own_changes(prose),
        already_solved=solved,
        has_screenshot=claims.has_screenshot(text),
        limits=limits,
        quoted=code_spans(prose),
    )
    if (
        tracebacks.anomaly_node
        or tracebacks.forward
        or any(each.details.hint == "backtrace-above" for each in messages)
    ):
        report = replace(report, tried=report.tried | {"anomaly-mode"})
    if "inplace-doctor trace" in body:
        from bot.report.traced import read_traced

        report = replace(report, traced=read_traced(body))
    return report


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The same length, with each span as a section mark and padding: it ends any sentence or block of code."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        start = max(start, done)
        if end > start:
            pieces += [text[done:start], "\n§".ljust(end - start - 1)[: end - start - 1] + "\n"]
            done = end
    return "".join(pieces) + text[done:]
