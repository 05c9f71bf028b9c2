"""The reply to `/diagnose PATH:LINE`."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from itertools import accumulate

from bot.app.answering.commands import NamedLine
from bot.app.answering.config import CONFIG_PATH
from bot.app.answering.services import AnalysisLimit, AnalysisRequest, Services
from bot.github import ArchiveTooLarge, NotFound
from bot.github.repository import Repository
from bot.model.diagnosis import Diagnosis, LineCheck
from bot.render import escape, wording
from bot.render.markdown import render_line_check

_MOST_LISTED = 5
_MOST_REF_PARTS = 3  # a branch's name may hold slashes, and each guess costs a call


class _NotChecked(Exception):
    """Its text completes "... was not checked: ..."."""


def check_line(
    repository: Repository, head: str | None, named: NamedLine, request: AnalysisRequest, services: Services
) -> str:
    try:
        commit, path = _linked(repository, head, named.path) if "://" in named.path else (head, named.path)
        if commit is None:
            raise _NotChecked("the default branch has no commits")
        found = _analyse(repository, commit, replace(request, line=(path, named.line)), services)
        if found.checked is None:
            raise _NotChecked("the repository's archive could not be read")
        if found.checked.explanation is None:
            raise _NotChecked(_why_no_line(found, found.checked, named.line, bool(request.exclude)))
    except _NotChecked as reason:
        return f"**{escape.code(f'{named.path}:{named.line}')} was not checked:** {reason}."
    notes = list(map(wording.sentence, found.limits))
    if commit != head:
        notes.append("This is about the linked revision, which is not the default branch's newest.")
    if found.excluded:
        notes.append(f"The report was not compared: `errors` in `{CONFIG_PATH}` leaves out `{found.error}`.")
    permalink = partial(repository.permalink, commit)
    return render_line_check(found.checked.explanation, permalink, found.report.tried, notes).strip()


def _linked(repository: Repository, head: str | None, address: str) -> tuple[str | None, str]:
    """The commit and the path. A link's line number holds only in its own revision."""
    start = re.escape(repository.html_url.partition("://")[2])
    link = re.fullmatch(rf"https?://(?:www\.)?{start}/(?:blob|blame)/([^/]+/.+)", address, re.IGNORECASE | re.DOTALL)
    if link is None:
        raise _NotChecked("it is no link to a file in this repository")
    rest = link[1]
    refs = list(accumulate(rest.split("/")[:-1][:_MOST_REF_PARTS], "{}/{}".format))
    commits = {"HEAD": head, repository.default_branch: head}
    if re.fullmatch(r"[0-9a-f]{7,40}", refs[0]):
        commits[refs[0]] = head if head and head.startswith(refs[0]) else refs[0]
    if commits.keys().isdisjoint(refs):
        commits.update(repository.tags())
    for ref in sorted(refs, key=lambda ref: ref not in commits):
        # It goes into an address, so it is held to plain names.
        is_plain = re.fullmatch(r"[\w.+/-]+", ref) and not re.search(r"(?:^|/)[./]|/$", ref)
        if commit := commits.get(ref) or (repository.git.branch(ref) if head and is_plain else None):
            return commit, rest[len(ref) + 1 :]
    raise _NotChecked("this repository has no such branch, tag or commit")


def _analyse(repository: Repository, commit: str, request: AnalysisRequest, services: Services) -> Diagnosis:
    try:
        with services.downloads.archive(repository, commit, services.max_archive_bytes) as archive:
            return services.analyse(replace(request, archive=archive))
    except NotFound:
        raise _NotChecked("this repository has no such branch, tag or commit") from None
    except ArchiveTooLarge as error:
        raise _NotChecked(str(error)) from None
    except AnalysisLimit as error:
        raise _NotChecked(f"the analysis was stopped when {error}") from None


def _why_no_line(found: Diagnosis, checked: LineCheck, line: int, excludes: bool) -> str:
    files = checked.files
    if len(files) == 1:
        count = "1 line" if checked.lines == 1 else f"{checked.lines} lines"
        return f"{escape.code(files[0])} has {count}, so there is no line {line}"
    if files:
        more = f" and {len(files) - _MOST_LISTED} more" * (len(files) > _MOST_LISTED)
        return f"that can mean {', '.join(map(escape.code, files[:_MOST_LISTED]))}{more}. Give more of the path"
    reasons = ["no Python file or notebook that was read has that path"]
    if excludes:
        reasons.append(f"`exclude` in `{CONFIG_PATH}` leaves some out")
    return ". ".join([*reasons, *(wording.sentence(limit).removesuffix(".") for limit in found.limits[:1])])
