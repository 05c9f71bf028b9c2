"""Reads an issue that someone names on the command line. Nothing here writes."""

from __future__ import annotations

import re
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bot.github.credentials import DEFAULT_API_URL, TokenCredentials
from bot.github.errors import GitHubError, Gone, NotFound
from bot.github.model import Comment, Issue

if TYPE_CHECKING:
    from bot.github.api import Api
    from bot.github.repository import Repository

FULL_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*/(?!\.\.?(?:[/#]|$))[A-Za-z0-9._-]+"
_SHORT = rf"(?P<name>{FULL_NAME})#(?P<number>[0-9]{{1,10}})"
_URL = (
    r"(?:https?://(?P<host>[A-Za-z0-9.:-]+)|(?P<bare>(?:www\.)?github\.com))"
    rf"/(?P<name>{FULL_NAME})/(?:issues|pull)/(?P<number>[0-9]{{1,10}})(?:[/?#].*)?"
)

_REPOSITORY = (
    r"(?:https?://(?P<host>[A-Za-z0-9.:-]+)/|git@(?P<ssh>[A-Za-z0-9.-]+):|(?:www\.)?github\.com/)?"
    rf"(?P<name>{FULL_NAME})(?:/|/issues/?(?:\?.*)?)?"
)


@dataclass(frozen=True)
class IssueReference:
    full_name: str
    number: int
    host: str | None = None  # None in the short form

    def __str__(self) -> str:
        return f"{self.full_name}#{self.number}"


@dataclass(frozen=True)
class FetchedIssue:
    """Use it in a `with` block, or let the process's exit close its connection."""

    issue: Issue
    comments: tuple[Comment, ...]
    repository: Repository  # for head(), tags(), archive(commit), read_file(path, commit) and permalink(...)
    _api: Api

    @property
    def title(self) -> str:
        return self.issue.title

    @property
    def posts(self) -> tuple[tuple[str, str], ...]:
        """(author, body) of the opening post and of each comment by a person."""
        replies = ((comment.author.login, comment.body) for comment in self.comments if not comment.author.is_bot)
        return ((self.issue.author.login, self.issue.body), *replies)

    def __enter__(self) -> FetchedIssue:
        return self

    def __exit__(self, *exception: object) -> None:
        self._api.close()


def parse_reference(text: str) -> IssueReference | None:
    """Reads `owner/name#12` or an issue's URL; None for anything else."""
    match = re.fullmatch(_SHORT, text.strip()) or re.fullmatch(_URL, text.strip())
    if match is None:
        return None
    host = match.groupdict().get("host") or match.groupdict().get("bare")
    return IssueReference(match["name"], int(match["number"]), host and host.lower().removeprefix("www."))


def repository_named(text: str, api_url: str) -> str:
    """`owner/name`, from that or from the repository's URL. Raises `GitHubError` for anything else."""
    match = re.fullmatch(_REPOSITORY, text.strip())
    if match is None:
        raise GitHubError(f"expected OWNER/NAME or a repository's URL, not {text!r}")
    host = match["host"] or match["ssh"]
    _check_host(host and host.lower().removeprefix("www."), api_url)
    return match["name"].removesuffix(".git")


def fetch_issue(reference: str | IssueReference, token: str | None = None, api_url: str | None = None) -> FetchedIssue:
    """The issue with its thread. It follows a rename or a transfer, and raises `GitHubError`."""
    from bot.github.connect import token_api
    from bot.github.repository import Repository

    api_url = api_url or DEFAULT_API_URL
    wanted = parse_reference(reference) if isinstance(reference, str) else reference
    if wanted is None:
        raise GitHubError("expected an issue's URL or owner/name#NUMBER")
    _check_host(wanted.host, api_url)
    with ExitStack() as on_failure:
        api = token_api(TokenCredentials(token, api_url))
        on_failure.callback(api.close)
        try:
            data = api.get(f"/repos/{wanted.full_name}/issues/{wanted.number}")
        except NotFound:
            hint = "the token cannot see it" if token else "it is private and GITHUB_TOKEN is not set"
            raise NotFound(f"{wanted} does not exist, or {hint}") from None
        except Gone as error:
            raise Gone(f"{wanted} is {error}") from None
        repository = Repository(api, api.get("/repos/" + "/".join(data["repository_url"].split("/")[-2:])))
        issue = Issue.from_json(data)
        fetched = FetchedIssue(issue, tuple(repository.comments(issue.number)), repository, api)
        on_failure.pop_all()
    return fetched


def _check_host(host: str | None, api_url: str) -> None:
    """The token only ever goes to the configured server, so a URL on another cannot be served."""
    api = urlsplit(api_url)
    if api.scheme not in ("http", "https") or not api.hostname:
        raise GitHubError("GITHUB_API_URL must start with https://")
    # A github.com URL is let through to any configured server, which may be a proxy for it.
    if host not in (None, "github.com", api.netloc.lower(), api.netloc.lower().removeprefix("api.")):
        raise GitHubError(
            f"{host} is not the configured GitHub. For Enterprise Server, set GITHUB_API_URL=https://{host}/api/v3"
        )
