"""Makes one person's report out of an issue and its comments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TypeVar

from bot.model.kinds import Error
from bot.model.report import Post, Report
from bot.report.clean import MAX_CHARACTERS
from bot.report.message import agree, fullest
from bot.report.patterns import Pattern, watch_timeouts
from bot.report.phrase import may_hold_error
from bot.report.post import read_post

MOST_POSTS = 30  # read in full; the others are only searched for the error and for commands

_LOGIN = Pattern(r"(?<=\A|\n[ \t]*\n)\[([A-Za-z\d][\w-]{0,38}(?:\[bot\])?)\][ \t]*$", ("]\n", "] "))
_NOT_LOGINS = {
    "screenshot",
    "image",
    "img",
    "picture",
    "code",
    "log",
    "logs",
    "error",
    "traceback",
    "output",
    "snip",
    "edit",
}
_COMMAND = Pattern(r"(?i)^ {0,3}/diagnose\b(?![ \t]+off\b)", ("/diagnose",))
_T = TypeVar("_T")


def split_saved_thread(text: str, title: str) -> tuple[str, list[Post]]:
    """A saved thread has at most its title above the first `[login]` line. Any other text is one post."""
    text = text.removeprefix("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    marks = [mark for mark in _LOGIN.all(text[: 50 * MAX_CHARACTERS]) if mark[1].lower() not in _NOT_LOGINS]
    heading = text[: marks[0].start()].strip() if marks else ""
    if not marks or "\n" in heading or len(heading) > 300:
        return title, [Post("", text)]
    posts: list[Post] = []
    author, start, scanned, fences = marks[0][1], marks[0].end(), marks[0].end(), 0
    for mark in marks[1:]:
        fences += text.count("```", scanned, mark.start())
        scanned = mark.start()
        if fences % 2 == 0 or text.find("```", scanned) < 0:  # in a fence, it is a section of an INI file
            posts.append(Post(author, text[start : mark.start()]))
            author, start, fences = mark[1], mark.end(), 0
    return "\n".join(dict.fromkeys(filter(None, (title, heading)))), [*posts, Post(author, text[start:])]


def read_thread(title: str, posts: Sequence[Post]) -> Report:
    people = [*posts[:1], *(post for post in posts[1:] if not post.author.endswith("[bot]"))] or [Post("", "")]
    with watch_timeouts() as timed_out:
        report = _read_people(title, people)
    if timed_out:
        return replace(report, limits=(*report.limits, "Part of the report took too long to read and was skipped."))
    return report


def _read_people(title: str, posts: list[Post]) -> Report:
    commands = [index for index, post in enumerate(posts) if index and _COMMAND.search(post.body)]

    @cache
    def read(index: int) -> Report:
        return read_post(posts[index].body, "" if index else title, asked=bool(commands))

    suspects = [index for index, post in enumerate(posts) if index == 0 or may_hold_error(post.body)]
    reports = (index for index in suspects[:MOST_POSTS] if read(index).detected)
    first = next(reports, 0)
    # `retain_graph=True` turns a second backward into an overwritten save, which is then what is left to answer.
    first = next((index for index in chain([first], reports) if _is_overwritten_save(read(index))), first)
    # A log pasted with the command, or the tracer's block, is what someone wants read now.
    offered = [index for index, post in enumerate(posts) if index in commands or "inplace-doctor trace" in post.body]
    offered = [index for index in offered[-MOST_POSTS:] if index in commands or read(index).traced]
    main = next((index for index in reversed(offered) if read(index).detected), first)

    author = posts[main].author
    own = [index for index, post in enumerate(posts) if post.author == author and index != main]
    report = replace(read(main), reporter=author or None)
    for index in own[:1] + own[1:][-MOST_POSTS:]:
        report = _add(report, read(index))
    if posts[first].author != author and _same_failure(report, read(first)):
        report = _add(report, replace(read(first), torch=None, tried=frozenset(), own_changes=False))
    traces = (read(index) for index in reversed(offered) if index >= main or posts[index].author == author)
    return replace(
        report, traced=next((each.traced for each in traces if each.traced and _same_failure(report, each)), None)
    )


def _is_overwritten_save(report: Report) -> bool:
    return report.error is not None and report.error.kind is Error.OVERWRITTEN_SAVE


def _same_failure(report: Report, other: Report) -> bool:
    """Batch sizes and counters change from run to run; the node does not."""
    return report.error is None or other.error is None or agree(report.error, other.error, on=("grad_fn",))


def _add(report: Report, other: Report) -> Report:
    """Fills the gaps of `report` from another post. Frames of a different failure would mislead, and stay out."""
    if _same_failure(report, other):
        report = replace(
            report,
            error=report.error and fullest(filter(None, (report.error, other.error))),
            backward_frames=report.backward_frames or other.backward_frames,
            forward_frames=report.forward_frames or other.forward_frames,
            anomaly_node=report.anomaly_node or other.anomaly_node,
        )
    return replace(
        report,
        torch=report.torch or other.torch,
        files=_union(report.files, other.files),
        places=_union(report.places, other.places),
        commands=_union(report.commands, other.commands),
        code=_union(report.code, other.code),
        quoted=_union(report.quoted, other.quoted),
        limits=_union(report.limits, other.limits),
        words=report.words | other.words,
        settings=report.settings + other.settings,
        tried=report.tried | other.tried,
        own_changes=report.own_changes or other.own_changes,
        has_screenshot=report.has_screenshot or other.has_screenshot,
    )


def _union(first: tuple[_T, ...], second: tuple[_T, ...]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(first + second))
