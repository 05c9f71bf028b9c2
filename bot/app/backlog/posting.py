"""Answers the settled reports through the App's own handlers, which remember everything on GitHub."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bot.app.answering.events import Job
from bot.app.answering.handlers import handle
from bot.app.answering.services import Services
from bot.app.backlog.reading import Progress
from bot.app.patience import Patience
from bot.github import Forbidden
from bot.model.backlog import Backlog, Posted

# GitHub allows 500 calls that create content in an hour, and an answer may come with a label.
ANSWERS_PER_HOUR = 240


def post(
    backlog: Backlog, template: Job, services: Services, patiently: Patience, progress: Progress
) -> Iterator[tuple[int, Posted]]:
    """Each issue's number and outcome. A cause's best report goes first, so that a pull request has its patch."""
    in_order = [*(entry for cause in backlog.causes for entry in cause.entries), *backlog.entries]
    numbers = list(dict.fromkeys(entry.number for entry in in_order if entry.is_to_answer))
    pause = services.write_pause if len(numbers) <= ANSWERS_PER_HOUR else 3600 / ANSWERS_PER_HOUR
    has_just_written = False
    for done, number in enumerate(numbers):
        progress("Answering", done, len(numbers))
        time.sleep(pause if has_just_written else 0)
        outcome = patiently(partial(handle, replace(template, issue=number), services))
        if outcome.status == "forbidden":
            raise Forbidden(outcome.reason)
        has_just_written = outcome.status in ("posted", "updated")
        yield number, Posted(outcome.status, outcome.reason, outcome.pull_request)
    progress("Answering", len(numbers), len(numbers))
