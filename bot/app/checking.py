"""The Action on `pull_request`: annotates what the change introduces. It only reads, so it works for forks too."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bot.app.answering.config import CONFIG_PATH, Config, ConfigError, parse_config
from bot.app.answering.sandbox import Sandbox, SandboxUnavailable
from bot.app.answering.services import AnalysisLimit
from bot.app.job_summary import append_summary
from bot.app.patience import Patience
from bot.app.settings import Settings, SettingsError
from bot.github import Credentials, Forbidden, GitHubError, NotFound
from bot.model.scan import Options, Scan
from bot.render.annotations import render_annotations, render_message
from bot.render.scan_summary import gaps, render_failure, render_summary

if TYPE_CHECKING:
    from bot.github.repository import Repository

CLEAN, FOUND, NOT_CHECKED = 0, 1, 2
DEFAULT_SECONDS = 900  # a large change takes as long as a full scan
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NO_MERGE_BASE = "GitHub gave no merge base, so a fault that the base branch has fixed since may be listed as new."


class Checked(NamedTuple):
    annotations: str  # workflow commands, for the log
    exit_status: int


@dataclass(frozen=True)
class _Request:
    """It pickles, and holds no credentials."""

    old: Path
    new: Path
    since: str
    config: Config
    changed: tuple[str, ...]


def check_pull_request(
    payload: Mapping[str, Any], credentials: Credentials, settings: Settings, patiently: Patience, summary: str | None
) -> Checked:
    from bot.github.connect import connect

    repository_id, name, base, head = _read(payload)
    seconds = settings.analysis_seconds if "analysis_seconds" in settings.model_fields_set else DEFAULT_SECONDS

    def attempt() -> Checked:
        with connect(credentials, repository_id, name, None, 0.0) as repository:
            scan = _scan(repository, base, head, sandbox)
            append_summary(summary, render_summary(scan, lambda *place: repository.permalink(head, *place)))
        warnings = "".join(render_message("warning", gap) for gap in gaps(scan))
        count = f"New findings: {len(scan.alarms)}. Python files changed: {scan.files}.\n"
        return Checked(render_annotations(scan) + warnings + count, FOUND if scan.alarms else CLEAN)

    try:
        with closing(Sandbox(seconds, settings.analysis_memory_mb, with_torch=False)) as sandbox:
            return patiently(attempt)
    except (Forbidden, NotFound) as error:
        cause = f"{error}. The workflow needs the permission `contents: read`"
    except AnalysisLimit as error:
        cause = f"the scan was stopped when {error}"
    except (GitHubError, SandboxUnavailable) as error:
        cause = str(error)
    message = f"The pull request was not checked: {cause}."
    append_summary(summary, render_failure(message))
    return Checked(render_message("error", message), NOT_CHECKED)


def _read(payload: Mapping[str, Any]) -> tuple[int, str, str, str]:
    try:
        repository, pull = payload["repository"], payload["pull_request"]
        base, head = pull["base"]["sha"], pull["head"]["sha"]
        if _COMMIT.fullmatch(base) and _COMMIT.fullmatch(head):
            return repository["id"], repository["full_name"], base, head
    except (KeyError, TypeError) as error:
        raise SettingsError([f"The payload is not that of a pull_request event: {error!r}."]) from None
    raise SettingsError(["The payload's base.sha or head.sha is not the hash of a commit."])


def _scan(repository: Repository, base: str, head: str, sandbox: Sandbox) -> Scan:
    """The head itself, not its trial merge, since annotations go by its lines. The base repository has a fork's too."""
    notes = []
    try:  # from the base, so that a pull request cannot exclude its own files
        config = parse_config(repository.read_file(CONFIG_PATH, base) or b"")
    except ConfigError as error:
        config = error.usable
        notes.append(f"{error}. The rest of the file was used.")
    try:
        since, changed = repository.compare(base, head)
    except NotFound:
        since, changed = base, []
        notes.append(_NO_MERGE_BASE)
    with repository.archive(since) as old, repository.archive(head) as new:
        scan = sandbox.call(_scan_here, _Request(old, new, since, config, tuple(changed)))
    if isinstance(scan, str):
        raise GitHubError(scan)
    return replace(scan, limits=(*notes, *scan.limits))


def _scan_here(request: _Request) -> Scan | str:
    """In the sandbox. A text says why an archive could not be read."""
    from bot.scan.scanner import scan_change
    from bot.source import SourceError, SourceTree
    from bot.source.selection import SKIPPED_FOLDERS, Exclusions

    exclude = request.config.exclude
    try:
        with request.old.open("rb") as before, request.new.open("rb") as after:
            old, new = SourceTree.from_tarball(before, exclude), SourceTree.from_tarball(after, exclude)
    except SourceError as error:
        return str(error).rstrip(".")
    scan, _ = scan_change(old, new, Options(errors=request.config.errors), request.since)
    known, excluded = dict(scan.unreadable), Exclusions(exclude)
    absent = (
        (path, "GitHub's archive lacks it, as for a link or with `export-ignore`")
        for path in request.changed
        if path.endswith((".py", ".ipynb")) and SKIPPED_FOLDERS.isdisjoint(path.split("/"))
        if path not in new and path not in known and path not in excluded
    )
    return replace(scan, unreadable=(*scan.unreadable, *absent))
