"""What a job is given, and what it gives back."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bot.github import MAX_ARCHIVE_BYTES, Credentials
from bot.model.diagnosis import Diagnosis, LineCheck, Verdict
from bot.model.kinds import ALL_ERRORS, Error

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from bot.github.repository import Repository
    from bot.model.report import Report
    from bot.source import SourceTree


@dataclass(frozen=True)
class Releases:
    """What it takes to confirm `already-fixed` by comparing the releases' source."""

    current: Diagnosis
    diagnoses: dict[str, Diagnosis | None]
    archives: dict[str, Path | None]  # by tag, for every recent release


@dataclass(frozen=True)
class AnalysisRequest:
    """Strangers' text and code, still unparsed. It pickles, and holds no credentials."""

    title: str = field(repr=False)
    posts: tuple[tuple[str, str], ...] = field(repr=False)  # (author, body), the opening post first
    archive: Path | None = None  # a tarball that lasts for the call; None answers from the report alone
    exclude: tuple[str, ...] = ()
    releases: Releases | None = field(default=None, repr=False)
    errors: frozenset[Error] = ALL_ERRORS
    withdrawn: frozenset[str] = frozenset()  # the IDs of lines that are not to be blamed
    line: tuple[str, int] | None = field(default=None, repr=False)  # a typed path and line: check only that


class AnalysisLimit(Exception):
    """Raised by `Services.analyse`. Its text is posted, so it is a clause of our own: "it ran for over 60 s"."""


def analyse_here(request: AnalysisRequest) -> Diagnosis:
    """Parses and diagnoses in the calling process. A sandbox runs this in its child."""
    from importlib.util import find_spec

    from bot.diagnosis.history import check_releases
    from bot.doctor import diagnose
    from bot.report import Post, parse_thread

    if releases := request.releases:
        return check_releases(
            releases.current,
            list(releases.archives),
            releases.diagnoses.get,
            tree_at=lambda tag: _read_tree(releases.archives[tag] if tag else request.archive, request.exclude),
        )
    report = parse_thread(request.title, [Post(author, body) for author, body in request.posts])
    if request.line:
        return _check_line(request, report, *request.line)
    archive = request.archive if report.detected else None
    tree = _read_tree(archive, request.exclude)
    diagnosis = diagnose(
        report, tree, replay=find_spec("torch") is not None, errors=request.errors, withdrawn=request.withdrawn
    )
    if archive and tree is None:
        return replace(diagnosis, limits=(*diagnosis.limits, "The repository's archive could not be read."))
    return diagnosis


def _check_line(request: AnalysisRequest, report: Report, typed: str, line: int) -> Diagnosis:
    from bot.diagnosis.named_file import files_named
    from bot.doctor import explain

    tree = _read_tree(request.archive, request.exclude)
    if tree is None:
        return Diagnosis(Verdict.UNLOCATED, report)
    checked = LineCheck(tuple(files_named(tree, typed)))
    is_excluded = report.error is not None and report.error.kind not in request.errors
    if len(checked.files) == 1:
        [path] = checked.files
        checked = replace(checked, lines=len(tree.lines(path)))
        if 1 <= line <= checked.lines or tree.parse(path) is None:
            compared = report if report.detected and not is_excluded else None
            checked = replace(checked, explanation=explain(tree, path, line, compared, errors=request.errors))
    return Diagnosis(Verdict.UNLOCATED, report, limits=tree.limits, excluded=is_excluded, checked=checked)


def _read_tree(archive: Path | None, exclude: tuple[str, ...]) -> SourceTree | None:
    from bot.source import SourceError, SourceTree

    if archive is None:
        return None
    try:
        with archive.open("rb") as stream:
            return SourceTree.from_tarball(stream, exclude=exclude)
    except SourceError:
        return None


class Downloads:
    """Where a job gets the source. Each job fetches its own."""

    def archive(self, repository: Repository, commit: str, max_bytes: int) -> AbstractContextManager[Path]:
        return repository.archive(commit, max_bytes)

    def tags(self, repository: Repository) -> dict[str, str]:
        return repository.tags()


@dataclass(frozen=True)
class TracerLink:
    """Where reporters can download the tracer."""

    url: str
    needs_login: bool = False  # a browser can fetch it, and curl cannot


@dataclass(frozen=True)
class Services:
    credentials: Credentials
    analyse: Callable[[AnalysisRequest], Diagnosis] = analyse_here
    tracer_url: str | None = None  # where reporters can download the tracer, if the operator has said so
    max_archive_bytes: int = MAX_ARCHIVE_BYTES
    write_pause: float = 1.0  # seconds between one job's comments, reactions and pull requests, as GitHub asks
    clock: Callable[[], float] = time.time
    find_tracer: Callable[[], TracerLink | None] = lambda: None  # otherwise; asked only for an answer that needs it
    downloads: Downloads = field(default_factory=Downloads)
    settled_only: bool = False  # speak unasked only with a settled line, whatever the configuration allows


@dataclass(frozen=True)
class Outcome:
    """How a job ended. It is logged and stored, so it holds no text from the issue or the repository."""

    # "gone": nothing is left to answer on. "forbidden": a permission is missing, which an operator has to mend.
    status: Literal["posted", "updated", "unchanged", "silent", "gone", "forbidden"]
    reason: str = ""
    verdict: str | None = None  # None: nothing was analysed
    comment_id: int | None = None
    pull_request: int | None = None
    error: str | None = None  # which one the analysed report is about
    withdrawals: tuple[tuple[int, str], ...] = ()  # all that stand on the issue: the command's ID, and the verdict

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
