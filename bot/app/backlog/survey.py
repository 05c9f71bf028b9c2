"""Diagnoses every report among a repository's issues, as the App would. Nothing here writes."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial

from bot.app.answering.config import CONFIG_PATH, Config, ConfigError, parse_config
from bot.app.answering.examination import examine
from bot.app.answering.marker import read_marked
from bot.app.answering.services import AnalysisLimit, AnalysisRequest, Services
from bot.app.answering.thread import Thread
from bot.app.backlog.causes import causes_of
from bot.app.backlog.reading import Progress, read_threads
from bot.app.patience import Patience
from bot.github import Forbidden, Unauthorized
from bot.github.listing import State
from bot.github.model import User
from bot.github.repository import Repository
from bot.model.backlog import Backlog, Entry
from bot.model.diagnosis import Diagnosis, Verdict
from bot.model.report import Report

_MOST_AT_ONCE = 4  # each analysis may take gigabytes


def survey(
    repository: Repository, state: State, services: Services, patiently: Patience, progress: Progress
) -> Backlog:
    head = patiently(repository.head)
    config, limits = _read_config(repository, head, patiently)
    threads = read_threads(repository, state, patiently, progress)
    reports = [thread for thread in threads if thread.mentions(config.errors)]

    entries: list[Entry] = []
    held = {thread.issue.number: patiently(partial(_why_held, repository, thread)) for thread in reports}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE))
    try:
        running = [pool.submit(_diagnose, repository, head, thread, config, services) for thread in reports]
        progress("Diagnosing", 0, len(running))
        for done, future in enumerate(as_completed(running), 1):
            if entry := future.result():
                entries.append(replace(entry, held=held[entry.number] or entry.held))
            progress("Diagnosing", done, len(running))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    entries.sort(key=lambda entry: entry.number)
    return Backlog(
        repository.full_name, repository.html_url, head, len(threads), tuple(entries), causes_of(entries), limits
    )


def _read_config(repository: Repository, head: str | None, patiently: Patience) -> tuple[Config, tuple[str, ...]]:
    content = patiently(partial(repository.read_file, CONFIG_PATH, head)) if head else None
    try:
        return parse_config(content or b""), ()
    except ConfigError as error:
        return error.usable, (f"{error}. Pull requests are off until that is mended.",)


def _diagnose(
    repository: Repository, head: str | None, thread: Thread, config: Config, services: Services
) -> Entry | None:
    request = AnalysisRequest(thread.issue.title, thread.posts, exclude=config.exclude, errors=config.errors)
    if thread.ours:
        request = replace(request, withdrawn=thread.ours[0][1].state.withdrawn_ids)
    try:
        examined = examine(repository, head, request, services)
    except AnalysisLimit as error:
        stopped = Diagnosis(Verdict.UNLOCATED, Report(), limits=(f"The analysis was stopped when {error}.",))
        return Entry(thread.issue.number, stopped)
    diagnosis = examined.diagnosis
    if diagnosis.verdict is Verdict.NOT_DETECTED:
        return None
    if examined.note:
        diagnosis = replace(diagnosis, limits=(*diagnosis.limits, examined.note))
    held = "the error is quoted as solved" if diagnosis.report.already_solved else None
    return Entry(thread.issue.number, diagnosis, examined.commit, held)


def _why_held(repository: Repository, thread: Thread) -> str | None:
    if not thread.issue.is_open:
        return "closed"
    if thread.issue.is_locked:
        return "locked"
    if thread.ours:
        return "turned off" if thread.ours[0][1].state.off else None
    # The handlers know only their own comment, and would add a second beside the App's or another token's.
    authors = {comment.author for comment in thread.comments if read_marked(comment, comment.author.login)}
    if any(_may_have_answered(repository, author) for author in authors):
        return "inplace-doctor has answered under another account"
    return None


def _may_have_answered(repository: Repository, author: User) -> bool:
    """Anyone can paste a marker."""
    try:
        return author.is_bot or repository.access(author) != "none"
    except (Forbidden, Unauthorized):  # only those who can push may ask
        return True
