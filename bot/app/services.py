"""What a job is given, and what it gives back."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from bot.diagnosis.model import Diagnosis
from bot.github import Credentials


@dataclass(frozen=True)
class AnalysisRequest:
    """Strangers' text and code, still unparsed. It pickles, and holds no credentials."""

    title: str = field(repr=False)
    posts: tuple[tuple[str, str], ...] = field(repr=False)  # (author, body), the opening post first
    archive: Path | None = None  # a tarball that lasts for the call; None answers from the report alone
    exclude: tuple[str, ...] = ()


class AnalysisLimit(Exception):
    """Raised by `Services.analyse`. Its text is posted, so it is a clause of our own: "it ran for over 60 s"."""


def analyse_here(request: AnalysisRequest) -> Diagnosis:
    """Parses and diagnoses in the calling process. A sandbox runs this in its child."""
    from importlib.util import find_spec

    from bot.doctor import diagnose
    from bot.report import Post, parse_thread
    from bot.source import SourceTree

    report = parse_thread(request.title, [Post(author, body) for author, body in request.posts])
    tree = None
    if request.archive is not None and report.detected:
        with request.archive.open("rb") as stream:
            tree = SourceTree.from_tarball(stream, exclude=request.exclude)
    return diagnose(report, tree, replay=find_spec("torch") is not None)


@dataclass(frozen=True)
class Services:
    credentials: Credentials
    analyse: Callable[[AnalysisRequest], Diagnosis] = analyse_here
    max_archive_bytes: int = 2 * 1024**3
    write_pause: float = 1.0  # seconds between one job's comments, reactions and pull requests, as GitHub asks
    clock: Callable[[], float] = time.time


@dataclass(frozen=True)
class Outcome:
    """How a job ended. It is logged and stored, so it holds no text from the issue or the repository."""

    # "gone": nothing is left to answer on. "forbidden": a permission is missing, which an operator has to mend.
    status: Literal["posted", "updated", "unchanged", "silent", "gone", "forbidden"]
    reason: str = ""
    verdict: str | None = None  # None: nothing was analysed
    comment_id: int | None = None
    pull_request: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
