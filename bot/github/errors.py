"""GitHub's failures, sorted by what the caller should do next. No message holds a token or a signed URL."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping

DEFAULT_WAIT_SECONDS = 60.0
MAX_WAIT_SECONDS = 3660.0  # the primary limit resets every hour


class GitHubError(Exception):
    """Any failed call."""


class Transient(GitHubError):
    """A 5xx or a broken connection. Run the whole job again: a write may have gone through."""


class RateLimited(GitHubError):
    """Run the job again, no sooner than `wait_seconds` from now."""

    def __init__(self, wait_seconds: float) -> None:
        super().__init__(wait_seconds)
        self.wait_seconds = wait_seconds

    def __str__(self) -> str:
        return f"GitHub's rate limit is used up; try again in {math.ceil(self.wait_seconds)} s"


class Gone(GitHubError):
    """There is nothing left to act on: deleted, transferred, locked, archived or uninstalled."""


class NotFound(Gone):
    """A 404, which GitHub also gives for what the credentials may not see."""


class Unauthorized(GitHubError):
    """The key or token was refused."""


class Forbidden(GitHubError):
    """The credentials lack a permission, or a setting forbids the call."""


class Rejected(GitHubError):
    """GitHub understood the request and will not do it."""

    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.status = status


class ArchiveTooLarge(GitHubError):
    """The download passed its limit in bytes or seconds."""


def classify(status: int, headers: Mapping[str, str], body: object) -> GitHubError:
    """The error for a reply that is not a success. `headers` is looked up by lower-case names."""
    message = _message(body)
    lowered = message.lower()
    wait = _wait_seconds(headers)
    if status == 429 or (status == 403 and (wait is not None or "rate limit" in lowered or "abuse" in lowered)):
        return RateLimited(DEFAULT_WAIT_SECONDS if wait is None else wait)
    if status == 422 and "submitted too quickly" in lowered:
        return RateLimited(DEFAULT_WAIT_SECONDS)
    if status < 400:
        return Transient(f"GitHub redirected the call ({status}): the repository may just have been renamed")
    if status >= 500 or status == 408:
        return Transient(f"GitHub answered {status}")
    if status == 401:
        return Unauthorized(f"GitHub refused the credentials: {message}")
    if status == 404:
        return NotFound("not found")
    if status in (410, 451):
        return Gone("deleted" if status == 410 else "blocked")
    if status != 403:
        return Rejected(f"GitHub answered {status}: {message}", status)
    for state in ("archived", "locked", "suspended", "blocked"):
        if state in lowered.replace(".", " ").split():
            return Gone(state)
    needs = headers.get("x-accepted-github-permissions")
    return Forbidden(f"{message} (needs {needs})" if needs else message)


def _wait_seconds(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after" in headers:
            wait = float(int(headers["retry-after"]))
        elif headers.get("x-ratelimit-remaining") == "0":
            wait = int(headers.get("x-ratelimit-reset", "")) - time.time() + 1
        else:
            return None
    except ValueError:
        return DEFAULT_WAIT_SECONDS
    return min(max(wait, 1.0), MAX_WAIT_SECONDS)


def _message(body: object) -> str:
    if not isinstance(body, dict):
        return "no reason given"
    details = body.get("errors")
    parts = [body.get("message")]
    parts += [d.get("message") if isinstance(d, dict) else d for d in details] if isinstance(details, list) else []
    text = ": ".join(part for part in parts if isinstance(part, str))
    return "".join(c if c.isprintable() else " " for c in text[:300]) or "no reason given"
