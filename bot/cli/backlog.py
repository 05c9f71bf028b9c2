"""`inplace-doctor backlog`: a repository's existing reports, grouped by cause."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.output import fail, notice, write

if TYPE_CHECKING:
    from bot.app.backlog.run import Run
    from bot.app.settings import Settings
    from bot.github import Credentials

UNFINISHED = 1
INTERRUPTED = 130
_ANONYMOUS_WAIT_SECONDS = 60  # without a token the limit is 60 requests an hour, and waiting that out helps nobody
_RESUME = "Run the same command again to go on: no issue is answered twice."


class State(StrEnum):
    OPEN = "open"
    ALL = "all"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def backlog(
    repository: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The repository, or its URL.")],
    state: Annotated[State, typer.Option(help="Which issues to read.")] = State.OPEN,
    output: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.TEXT,
    post: Annotated[bool, typer.Option("--post", help="Answer the open issues that have a settled line.")] = False,
) -> None:
    """Diagnose a repository's existing issues, and group them by cause. Writes nothing without --post."""
    if sys.platform == "win32":
        fail("backlog needs Linux or macOS. On Windows, use WSL or the Dockerfile.")
    from bot.app.answering.sandbox import SandboxUnavailable
    from bot.app.backlog.run import surveyed
    from bot.app.patience import Patience
    from bot.github import GitHubError, RateLimited, TokenCredentials
    from bot.github.reference import repository_named

    settings, credentials = _configuration()
    is_anonymous = isinstance(credentials, TokenCredentials) and not credentials.token
    if post and is_anonymous:
        fail("--post needs GITHUB_TOKEN, or the App's APP_ID and PRIVATE_KEY to answer as the App.")
    longest_wait = _ANONYMOUS_WAIT_SECONDS if is_anonymous else math.inf
    patiently = Patience(settings.retry_seconds, longest_wait, _say_why_waiting)
    progress = _Bars()
    try:
        name = repository_named(repository, settings.github_api_url)
        with progress.shown(), surveyed(name, state.value, credentials, settings, patiently, progress) as run:
            progress.hide()
            status = _finish(run, output, progress, post=post)
    except RateLimited as error:
        fail(f"{error}.{' Set GITHUB_TOKEN for a higher limit.' * is_anonymous}")
    except (GitHubError, SandboxUnavailable) as error:
        fail(f"{error}.")
    raise typer.Exit(status)


def _configuration() -> tuple[Settings, Credentials]:
    """With a token, `.env` is not read: it may be a checkout's, and could send the token elsewhere."""
    from bot.app.settings import SettingsError, load_job_settings, load_settings, read_environment
    from bot.github import TokenCredentials

    token = os.environ.get("GITHUB_TOKEN", "").strip() or None
    try:
        if not token and "APP_ID" in (values := read_environment()):
            settings = load_settings(app=True, values=values)
            return settings, settings.credentials
        settings = load_job_settings(os.environ)
    except SettingsError as error:
        fail(" ".join(error.problems))
    return settings, TokenCredentials(token, settings.github_api_url)


def _finish(run: Run, output: Format, progress: _Bars, *, post: bool) -> int:
    from bot.render.backlog import describe_posting, print_backlog, render_json

    if output is Format.TEXT:
        print_backlog(run.backlog)
    waiting = sum(entry.is_to_answer for entry in run.backlog.entries)
    status = _post(run, progress) if post and waiting else 0
    if output is Format.JSON:
        write(render_json(run.backlog, run.posted))
    if post:
        for sentence in describe_posting(run.posted):
            notice(sentence)
    elif waiting:
        notice(f"This was a dry run. --post answers the {waiting} with a settled line that may be answered.")
    return status


def _post(run: Run, progress: _Bars) -> int:
    from bot.app.answering.sandbox import SandboxUnavailable
    from bot.github import Forbidden, GitHubError

    notice(f"Answering as {run.login}.")
    try:
        with progress.shown():
            run.post()
    except KeyboardInterrupt:
        notice(f"Interrupted. {_RESUME}")
        return INTERRUPTED
    except Forbidden as error:
        notice(f"error: {run.login} may not comment here: {error}. It needs write permission for issues.")
        return UNFINISHED
    except (GitHubError, SandboxUnavailable) as error:
        notice(f"error: {error}. {_RESUME}")
        return UNFINISHED
    return 0


def _say_why_waiting(error: Exception, seconds: float) -> None:
    notice(f"Waiting {seconds:.0f} s: {error}.")


class _Bars:
    """A bar for the current step on a terminal, and elsewhere a line when a step begins."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bars = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_interactive
        )
        self._task = self._bars.add_task("Connecting", total=None)
        self._step = ""

    def __call__(self, step: str, done: int, total: int | None) -> None:
        if step != self._step:
            self._step = step
            self._bars.remove_task(self._task)
            self._task = self._bars.add_task(step, total=total)
            if self._bars.disable:
                notice(f"{step}...")
        self._bars.update(self._task, completed=done, total=total)

    @contextmanager
    def shown(self) -> Iterator[None]:
        with self._bars:
            yield

    def hide(self) -> None:
        self._bars.stop()
