"""PyGithub's transport with its retries and sleeps off, and every failure classified."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Iterator
from typing import Any

import requests
from github import Auth, Github

from bot.github.errors import GitHubError, Transient, classify

TIMEOUT_SECONDS = 15
PAGE_SIZE = 100

# At DEBUG these two log whole bodies and signed URLs.
for _name in ("github.Requester", "urllib3.connectionpool"):
    logging.getLogger(_name).setLevel(logging.WARNING)


class Api:
    """One job's connection. PyGithub's client is not thread-safe, so it is never shared."""

    def __init__(self, url: str, auth: Auth.Auth | None, write_pause: float = 0.0) -> None:
        self.url = url.rstrip("/")
        # The default retry repeats POSTs and sleeps through rate limits. Whole jobs are retried instead.
        self._github = Github(
            auth=auth,
            base_url=self.url,
            retry=None,
            timeout=TIMEOUT_SECONDS,
            user_agent="inplace-doctor",
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._write_pause = write_pause
        self._next_publish = 0.0

    def close(self) -> None:
        self._github.close()

    def get(self, path: str, **query: str | int) -> Any:
        return self._call("GET", path, query, None)[1]

    def pages(self, path: str, max_pages: int, **query: str | int) -> Iterator[Any]:
        """The items of a list, up to `max_pages` hundreds."""
        for page in range(1, max_pages + 1):
            items, links = self.page(path, **query, page=page)
            yield from items
            if 'rel="next"' not in links:
                return

    def page(self, path: str, **query: str | int) -> tuple[list[Any], str]:
        """One page of a list, and its Link header."""
        headers, items = self._call("GET", path, {**query, "per_page": PAGE_SIZE}, None)
        return items, headers.get("link", "")

    def send(self, verb: str, path: str, body: object = None) -> Any:
        return self._call(verb, path, None, body)[1]

    def publish(self, verb: str, path: str, body: object = None) -> Any:
        """A write that people see. GitHub asks for a pause between those."""
        time.sleep(max(0.0, self._next_publish - time.monotonic()))
        try:
            return self.send(verb, path, body)
        finally:
            self._next_publish = time.monotonic() + self._write_pause

    def location(self, path: str) -> str:
        """Where a download redirects to. The URL may carry a token."""
        headers, _ = self._call("GET", path, None, None, success=range(302, 303))
        return headers["location"]

    def _call(
        self, verb: str, path: str, query: dict[str, Any] | None, body: object, success: range = range(200, 300)
    ) -> tuple[dict[str, str], Any]:
        try:
            status, headers, text = self._github.requester.requestJson(
                verb, path, query, {"Accept": "application/vnd.github+json"}, body
            )
        except requests.RequestException as error:
            raise Transient(f"GitHub could not be reached ({type(error).__name__})") from None
        except RuntimeError:
            raise GitHubError("GitHub redirected to another address: check GITHUB_API_URL") from None
        try:
            data = json.loads(text) if text else None
        except ValueError:
            data = None
        # PyGithub's own check lets a 307 pass as a success, although nothing was written.
        if status not in success:
            raise classify(status, headers, data)
        if data is None and status in (200, 201):
            raise Transient("GitHub's reply was not JSON: if this lasts, check GITHUB_API_URL")
        return headers, data
