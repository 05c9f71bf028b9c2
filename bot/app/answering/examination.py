"""Downloads the source and has it diagnosed: the default branch first, then releases if that settles nothing."""

from __future__ import annotations

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bot.app.answering.services import AnalysisLimit, AnalysisRequest, Releases, Services
from bot.diagnosis.history import check_releases, may_be_fixed, recent_releases
from bot.github import ArchiveTooLarge, NotFound
from bot.github.repository import Repository
from bot.model.diagnosis import Diagnosis, Verdict

MAX_RELEASE_SECONDS = 120  # after that, no further release is downloaded


@dataclass(frozen=True)
class Examined:
    diagnosis: Diagnosis
    commit: str = ""  # the one that the findings' places refer to
    note: str | None = None  # why the source was not read


def examine(repository: Repository, head: str | None, request: AnalysisRequest, services: Services) -> Examined:
    """Raises `AnalysisLimit` only when even the report alone is too much."""
    if head is None:
        return _from_report(request, services, "the default branch has no commits")
    try:
        with ExitStack() as downloads:
            archive = downloads.enter_context(services.downloads.archive(repository, head, services.max_archive_bytes))
            at_head = replace(request, archive=archive)
            current = Examined(services.analyse(at_head), head)
            if current.diagnosis.report.already_solved or not may_be_fixed(current.diagnosis):
                return current
            return _History(repository, at_head, services, downloads).check(current)
    except ArchiveTooLarge as error:
        return _from_report(request, services, str(error))
    except AnalysisLimit as error:
        return _from_report(request, services, f"the analysis of the source was stopped when {error}")


def _from_report(request: AnalysisRequest, services: Services, reason: str) -> Examined:
    note = (
        f"This answer rests on the report alone, because {reason}. "
        "`inplace-doctor diagnose --repo` on a local checkout reads the source too."
    )
    return Examined(services.analyse(request), note=note)


class _History:
    """One look at the releases. Together they get the bytes that one archive may have."""

    def __init__(
        self, repository: Repository, request: AnalysisRequest, services: Services, downloads: ExitStack
    ) -> None:
        self._repository = repository
        self._request = request
        self._services = services
        self._downloads = downloads
        self._bytes_left = services.max_archive_bytes
        self._deadline = time.monotonic() + MAX_RELEASE_SECONDS
        self._commits = services.downloads.tags(repository)
        self._archives: dict[str, Path | None] = {}
        self._diagnoses: dict[str, Diagnosis | None] = {}

    def check(self, current: Examined) -> Examined:
        tags = recent_releases(list(self._commits))
        self._archives = {tag: self._request.archive for tag in tags if self._commits[tag] == current.commit}
        self._diagnoses = dict.fromkeys(self._archives, current.diagnosis)
        faulty = check_releases(current.diagnosis, tags, self._diagnose).faulty_release
        if faulty is None:
            return current
        # A refactor can hide a fault too. Telling it from a repair means parsing, so that is the sandbox's job.
        since = tags[: tags.index(faulty) + 1]
        archives = {tag: self._archive(tag) if tag in since else None for tag in tags}
        releases = Releases(current.diagnosis, self._diagnoses, archives)
        confirmed = self._analyse(replace(self._request, releases=releases))
        if confirmed is None or confirmed.verdict is not Verdict.ALREADY_FIXED:
            return current
        return Examined(confirmed, self._commits[faulty])

    def _diagnose(self, tag: str) -> Diagnosis | None:
        if tag not in self._diagnoses:
            archive = self._archive(tag)
            self._diagnoses[tag] = self._analyse(replace(self._request, archive=archive)) if archive else None
        return self._diagnoses[tag]

    def _analyse(self, request: AnalysisRequest) -> Diagnosis | None:
        try:
            return self._services.analyse(request)
        except AnalysisLimit:
            return None

    def _archive(self, tag: str) -> Path | None:
        if tag not in self._archives and time.monotonic() < self._deadline:
            try:
                archive = self._services.downloads.archive(self._repository, self._commits[tag], self._bytes_left)
                path = self._downloads.enter_context(archive)
            except ArchiveTooLarge:
                self._deadline = 0.0  # the others are no smaller
            except NotFound:
                self._archives[tag] = None
            else:
                self._bytes_left -= path.stat().st_size
                self._archives[tag] = path
        return self._archives.get(tag)
