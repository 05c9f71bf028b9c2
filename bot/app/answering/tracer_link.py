"""Works out where reporters can download the tracer: from the App's own server, or from the Action's repository."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests

from bot.app.answering.services import TracerLink
from bot.app.settings import is_base_url
from bot.github import AppCredentials, GitHubError, RateLimited, Transient
from bot.github.admin import read_webhook
from bot.github.reference import FULL_NAME

_TRACER = "bot/trace/agent.py"
_SIGNATURE = b'HEADER = "inplace-doctor trace v'  # in the first lines of every release's tracer
_FIRST_BYTES = 16_384
_TIMEOUT_SECONDS = 3
_KEEP_LINK_SECONDS = 3600
_KEEP_NONE_SECONDS = 300

log = logging.getLogger("bot.app.tracer")


class OwnTracer:
    """The address beside the App's webhook. A `worker` learns it as `serve` does. Safe to share between threads."""

    def __init__(self, credentials: AppCredentials, clock: Callable[[], float] = time.monotonic) -> None:
        self._credentials = credentials
        self._clock = clock
        self._lock = threading.Lock()
        self._link: TracerLink | None = None
        self._good_until = float("-inf")
        self._has_failed = False

    def __call__(self) -> TracerLink | None:
        with self._lock:
            if self._clock() >= self._good_until:
                self._look()
                self._good_until = self._clock() + (_KEEP_LINK_SECONDS if self._link else _KEEP_NONE_SECONDS)
            return self._link

    def _look(self) -> None:
        try:
            self._link = _beside(read_webhook(self._credentials).url)
        except GitHubError as error:
            # The link is worth one retry of a job, but not the answer.
            is_first, self._has_failed = not self._has_failed, True
            if is_first and self._link is None and isinstance(error, Transient | RateLimited):
                raise
            log.warning("the webhook's address could not be read; set PUBLIC_URL", extra={"reason": error})
            return
        self._has_failed = False
        if self._link is None:
            log.warning("answers cannot link the tracer: forward /trace.py beside /webhook, or set PUBLIC_URL")


def _beside(webhook: str) -> TracerLink | None:
    """A relay has a path of its own. A password or a query is neither posted nor sent."""
    try:
        parts = urlsplit(webhook)
    except ValueError:
        return None
    prefix, _, last = parts.path.rstrip("/").rpartition("/")
    base = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{prefix}"
    if last != "webhook" or not is_base_url(base):
        return None
    url = f"{base}/trace.py"
    # Many servers cannot reach their own public address. Only one that is guarded has to prove itself.
    is_guarded = "@" in parts.netloc or bool(parts.query)
    served = _serves_tracer(url)
    return TracerLink(url) if served or (served is None and not is_guarded) else None


def actions_tracer(environment: Mapping[str, str]) -> TracerLink | None:
    """The file in the repository and at the ref that this Action was taken from."""
    server = environment.get("GITHUB_SERVER_URL", "").rstrip("/")
    repository, ref, is_local = _origin(environment)
    if is_base_url(server) and re.fullmatch(FULL_NAME, repository) and ref:
        url = f"{server}/{repository}/raw/{quote(ref)}/{_TRACER}"
        served = _serves_tracer(url)
        if served or (served is None and not is_local):
            return TracerLink(url)
        if not is_local:  # a private repository, or an Enterprise Server in private mode
            return TracerLink(url, needs_login=True)
    log.warning("the answer cannot link the tracer, as the Action's own repository is unknown or not public")
    return None


def _origin(environment: Mapping[str, str]) -> tuple[str, str, bool]:
    """The repository; the ref, with the Action's folder if it has one; and whether `uses` is a local path.

    The runner's folder comes first, since in a composite action the contexts can name an action that it uses.
    """
    named = environment.get("ACTION_REPOSITORY", ""), environment.get("ACTION_REF", ""), False
    if not environment.get("GITHUB_ACTION_PATH"):
        return named
    folder, workspace = Path(environment["GITHUB_ACTION_PATH"]), environment.get("GITHUB_WORKSPACE")
    if not (folder / _TRACER).is_file():  # `receive` runs inside someone else's action
        return "", "", False
    if workspace and folder.is_relative_to(workspace):  # it may be a checkout of another repository
        ref = "/".join((environment.get("GITHUB_SHA", ""), *folder.relative_to(workspace).parts))
        return environment.get("GITHUB_REPOSITORY", ""), ref, True
    if found := re.fullmatch(r".*?/_actions/([^/]+/[^/]+)/(.+)", folder.as_posix()):
        return found[1], found[2], False
    return named


def _serves_tracer(url: str) -> bool | None:
    """Asks as a reporter would, without credentials. None: there was no reply that tells."""
    try:
        # An `auth` of our own keeps requests from looking one up in ~/.netrc.
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS, auth=lambda request: request) as reply:
            if reply.status_code >= 500 or reply.status_code == 429:
                return None
            start = b""
            for chunk in reply.iter_content(_FIRST_BYTES):
                if len(start := start + chunk) >= _FIRST_BYTES:
                    break
            return reply.ok and _SIGNATURE in start
    except requests.RequestException:
        return None
