"""Reads every issue with its comments."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from bot.app.answering.thread import Thread
from bot.app.patience import Patience
from bot.github import Gone, NotFound, Rejected
from bot.github.api import PAGE_SIZE
from bot.github.listing import ListedIssue, Page, Query, State
from bot.github.model import Comment
from bot.github.repository import Repository

Progress = Callable[[str, int, int | None], None]  # the step, how much of it is done, and of how much
_T = TypeVar("_T")


def read_threads(repository: Repository, state: State, patiently: Patience, progress: Progress) -> list[Thread]:
    listed: dict[int, ListedIssue] = {}
    for done, page in enumerate(_pages(partial(repository.listing.issues, state), patiently), 1):
        listed |= {each.issue.number: each for each in page.items if not each.issue.is_pull_request}
        progress("Listing issues", done, page.total if page.next is not None else done)

    comments = _listed_together(repository, listed, patiently, progress)
    # The long list may be cut short, or shift under a deletion. Each issue's own count shows that.
    incomplete = [number for number, each in listed.items() if len(comments[number]) < each.comment_count]
    for done, number in enumerate(incomplete, 1):
        try:
            comments[number] = {each.id: each for each in patiently(partial(repository.comments, number))}
        except Gone:  # deleted since it was listed
            del listed[number]
        progress("Reading threads", done, len(incomplete))
    return [
        Thread(each.issue, [comment for _, comment in sorted(comments[number].items())], repository.login)
        for number, each in sorted(listed.items())
    ]


def _listed_together(
    repository: Repository, listed: dict[int, ListedIssue], patiently: Patience, progress: Progress
) -> dict[int, dict[int, Comment]]:
    """From the repository's one list, while that is cheaper than asking for each issue's. It has closed ones' too."""
    comments: dict[int, dict[int, Comment]] = {number: {} for number in listed}

    def requests_one_by_one() -> int:
        counts = (each.comment_count for number, each in listed.items() if len(comments[number]) < each.comment_count)
        return sum(math.ceil(count / PAGE_SIZE) for count in counts)

    budget = requests_one_by_one()
    if budget <= 1:
        return comments
    since = min(each.created_at for each in listed.values() if each.comment_count)
    try:
        for done, page in enumerate(_pages(partial(repository.listing.comments, since), patiently), 1):
            for comment in page.items:
                comments.get(comment.issue_number, {})[comment.id] = comment
            progress("Listing comments", done, page.total if page.next is not None else done)
            pages_left = page.total - done if page.total else 0
            if done >= budget or pages_left >= requests_one_by_one():
                break
    except (Rejected, NotFound):  # GitHub refuses the later pages of a very long list
        return comments
    return comments


def _pages(fetch: Callable[[Query], Page[_T]], patiently: Patience) -> Iterator[Page[_T]]:
    at: Query | None = {}
    while at is not None:
        page = patiently(partial(fetch, at))
        yield page
        at = page.next if page.items else None
