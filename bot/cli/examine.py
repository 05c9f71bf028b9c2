"""Gathers the report and the source that the command line names, and has them diagnosed."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bot import doctor
from bot.cli.output import notice
from bot.diagnosis.history import check_releases, may_be_fixed
from bot.model.diagnosis import Diagnosis
from bot.model.kinds import ALL_ERRORS, Error
from bot.model.report import Report
from bot.report import Post, decode_log, parse_report, parse_thread
from bot.source import SourceError, SourceTree

if TYPE_CHECKING:
    from bot.github.repository import Repository
    from bot.render.markdown import Permalink
    from bot.source.environment import Environment

MAX_REPORT_BYTES = 256 * 1024**2
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
_EXCEPTION = re.compile(r"^[\w.]+(?:Error|Exception): .*", re.MULTILINE)
_TAIL_CHARACTERS = 10_000

Step = Callable[[str], None]


class UnusableInput(Exception):
    """The message names the cause, for the user."""


class Origin(Protocol):
    """Where source comes from. A tag of None is the current code. Failures are `SourceError`s."""

    def tags(self) -> list[str]: ...

    def tree(self, tag: str | None) -> SourceTree: ...

    def permalink(self, tag: str | None) -> Permalink | None: ...


def remote_issue(issue: str) -> bool:
    """Whether the argument names an issue on GitHub. A file of that name wins."""
    if issue == "-" or os.path.lexists(issue):
        return False
    from bot.github import parse_reference

    return parse_reference(issue) is not None


def check_folder(repo: Path | None) -> None:
    if repo is not None and not os.path.isdir(repo):
        raise UnusableInput(f"--repo {repo} {'is not a folder' if os.path.exists(repo) else 'does not exist'}.")


@contextmanager
def _fetched(issue: str, title: str | None) -> Iterator[tuple[Report, Repository]]:
    from bot.github import GitHubError, fetch_issue

    token = os.environ.get("GITHUB_TOKEN", "").strip() or None
    try:
        with fetch_issue(issue, token, os.environ.get("GITHUB_API_URL")) as fetched:
            yield parse_thread(title or fetched.title, [Post(*post) for post in fetched.posts]), fetched.repository
    except GitHubError as error:
        raise UnusableInput(str(error)) from error


def read_report(issue: str, title: str | None = None) -> Report:
    if not remote_issue(issue):
        text = _read(issue, has_title=bool(title))
        report = parse_report(text, title or "")
        # A pipe has swallowed the traceback, so this is the user's only sight of it.
        if issue == "-" and not report.detected and (raised := _EXCEPTION.findall(text[-_TAIL_CHARACTERS:])):
            notice(f"The input ends with another error: {raised[-1].strip()}")
        return report
    with _fetched(issue, title) as (report, _):
        return report


def examine(
    issue: str,
    title: str | None,
    repo: Path | None,
    *,
    replay: bool,
    progress: Step,
    environment: Environment | None = None,
    errors: frozenset[Error] = ALL_ERRORS,
) -> tuple[Diagnosis, Permalink | None]:
    from bot.cli.checkout import Checkout

    check_folder(repo)
    if not remote_issue(issue):
        return _diagnose(read_report(issue, title), Checkout(repo or Path()), replay, progress, environment, errors)

    from bot.cli.download import Download

    progress(f"Reading {issue}")
    with _fetched(issue, title) as (report, repository):
        return _diagnose(
            report, Checkout(repo) if repo else Download(repository, progress), replay, progress, environment, errors
        )


def _read(issue: str, *, has_title: bool) -> str:
    name = "standard input" if issue == "-" else issue
    try:
        if issue == "-" and sys.stdin and sys.stdin.isatty():
            print("Paste the error, then press Ctrl-D.", file=sys.stderr)
        with open(0 if issue == "-" else issue, "rb", closefd=issue != "-") as file:
            data = file.read(MAX_REPORT_BYTES + 1)
    except FileNotFoundError:
        raise UnusableInput(f"{name} is not a file, an issue URL or owner/name#NUMBER.") from None
    except OSError as error:
        raise UnusableInput(f"cannot read {name}: {error.strerror}.") from None
    if len(data) > MAX_REPORT_BYTES:
        raise UnusableInput(f"{name} is over {MAX_REPORT_BYTES >> 20} MB. Pass only the part with the error.")
    if data.startswith(_IMAGE_SIGNATURES):
        raise UnusableInput(f"{name} is an image. Pass the error as text.")
    text = decode_log(data)
    if not text.strip() and not has_title:
        raise UnusableInput(f"{name} is empty. Python prints errors to stderr, so capture them with 2>&1.")
    return text


def _diagnose(
    report: Report,
    origin: Origin,
    replay: bool,
    progress: Step,
    environment: Environment | None,
    errors: frozenset[Error],
) -> tuple[Diagnosis, Permalink | None]:
    if report.error is None or report.error.kind not in errors:
        return doctor.diagnose(report, None, errors=errors), None
    tree_at = cache(origin.tree)
    try:
        tree = tree_at(None)
    except SourceError as error:
        raise UnusableInput(str(error)) from error
    progress(f"Analysing {len(tree.python_paths):,} Python files")
    diagnosis = doctor.diagnose(report, tree, replay=replay)
    if environment:
        diagnosis = doctor.follow_into_packages(diagnosis, tree, environment, replay=replay)
    if not tree.python_paths:
        advice = "The repository has no Python files or notebooks to read. Point --repo at the project's folder."
        diagnosis = _with_limit(replace(diagnosis, outside=False), advice)
    elif may_be_fixed(diagnosis):
        try:
            diagnose_at = partial(_diagnose_release, report, tree_at, replay, progress)
            diagnosis = check_releases(diagnosis, origin.tags(), diagnose_at, tree_at=tree_at)
        except SourceError as error:
            diagnosis = _with_limit(diagnosis, f"Earlier releases were not checked: {error}")
    return diagnosis, origin.permalink(diagnosis.faulty_release)


def _diagnose_release(
    report: Report, tree_at: Callable[[str], SourceTree], replay: bool, progress: Step, tag: str
) -> Diagnosis:
    gc.collect()  # the collector is off, and the last analysis left its cycles behind
    # A copy of its own, so that the syntax trees go with the analysis.
    source = tree_at(tag)
    tree = source.with_files({path: source.read(path) for path in source.python_paths})
    progress(f"Analysing release {tag}")
    return doctor.diagnose(report, tree, replay=replay)


def _with_limit(diagnosis: Diagnosis, limit: str) -> Diagnosis:
    return replace(diagnosis, limits=(*diagnosis.limits, limit))
