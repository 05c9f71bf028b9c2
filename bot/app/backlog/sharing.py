"""Lets many reports share one download, and the answers share the survey's analyses."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from bot.app.answering.services import AnalysisRequest, Downloads
from bot.app.patience import Patience
from bot.github import ArchiveTooLarge, NotFound
from bot.github.repository import Repository
from bot.model.diagnosis import Diagnosis


class SharedDownloads(Downloads):
    """Keeps each archive until `kept` closes. Threads take turns, since a connection serves one at a time."""

    def __init__(self, kept: ExitStack, patiently: Patience) -> None:
        self._kept = kept
        self._patiently = patiently
        self._lock = threading.Lock()
        self._archives: dict[str, Path | ArchiveTooLarge | NotFound] = {}
        self._tags: dict[str, str] | None = None

    @contextmanager
    def archive(self, repository: Repository, commit: str, max_bytes: int) -> Iterator[Path]:
        with self._lock:
            if commit not in self._archives:
                try:
                    self._archives[commit] = self._patiently(
                        lambda: self._kept.enter_context(repository.archive(commit, max_bytes))
                    )
                except (ArchiveTooLarge, NotFound) as refusal:
                    self._archives[commit] = refusal
            found = self._archives[commit]
        if not isinstance(found, Path):
            raise found
        yield found

    def tags(self, repository: Repository) -> dict[str, str]:
        with self._lock:
            if self._tags is None:
                self._tags = self._patiently(repository.tags)
            return self._tags


def remembering(analyse: Callable[[AnalysisRequest], Diagnosis]) -> Callable[[AnalysisRequest], Diagnosis]:
    """For use with `SharedDownloads`, under which an archive's path stands for its commit."""
    known: dict[tuple[AnalysisRequest, bool], Diagnosis] = {}

    def analyse_once(request: AnalysisRequest) -> Diagnosis:
        key = (replace(request, releases=None), request.releases is None)
        if key not in known:
            known[key] = analyse(request)
        return known[key]

    return analyse_once
