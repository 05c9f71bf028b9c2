"""GitHub's REST API. Importing this package is cheap: PyGithub loads with the first request."""

from bot.github.credentials import DEFAULT_API_URL, AppCredentials, Credentials, TokenCredentials
from bot.github.errors import (
    ArchiveTooLarge,
    Forbidden,
    GitHubError,
    Gone,
    NotFound,
    RateLimited,
    Rejected,
    Transient,
    Unauthorized,
)
from bot.github.model import MAX_ARCHIVE_BYTES
from bot.github.reference import FetchedIssue, IssueReference, fetch_issue, parse_reference

__all__ = [
    "DEFAULT_API_URL",
    "MAX_ARCHIVE_BYTES",
    "AppCredentials",
    "ArchiveTooLarge",
    "Credentials",
    "FetchedIssue",
    "Forbidden",
    "GitHubError",
    "Gone",
    "IssueReference",
    "NotFound",
    "RateLimited",
    "Rejected",
    "TokenCredentials",
    "Transient",
    "Unauthorized",
    "fetch_issue",
    "parse_reference",
]
