"""All of a repository's issues and comments, in few requests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import parse_qsl, urlsplit

from requests.utils import parse_header_links

from bot.github.api import Api
from bot.github.model import Comment, Issue

State = Literal["open", "all"]
Query = dict[str, str]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Page(Generic[_T]):
    items: list[_T]
    next: Query | None
    total: int | None  # of pages, where GitHub says


@dataclass(frozen=True)
class ListedIssue:
    issue: Issue
    comment_count: int
    created_at: str

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ListedIssue:
        return cls(Issue.from_json(data), data["comments"], data["created_at"])


class Listing:
    """One page a call, so that a failure repeats only that page. Oldest first, so that new posts shift nothing."""

    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        self._path = path

    def issues(self, state: State, at: Query) -> Page[ListedIssue]:
        """Pull requests are among them."""
        return self._page("/issues", {"state": state, **at}, ListedIssue.from_json)

    def comments(self, since: str, at: Query) -> Page[Comment]:
        """Those of every issue and pull request, open or closed."""
        return self._page("/issues/comments", {"since": since, **at}, Comment.from_json)

    def _page(self, tail: str, query: Query, read: Callable[[Any], _T]) -> Page[_T]:
        items, header = self._api.page(self._path + tail, **{"sort": "created", "direction": "asc", **query})
        # Long lists are paged by a cursor. Only the link's query is used, so the token goes nowhere else.
        links = {link.get("rel"): dict(parse_qsl(urlsplit(link["url"]).query)) for link in parse_header_links(header)}
        last = links.get("last", {}).get("page", "")
        return Page(list(map(read, items)), links.get("next"), int(last) if last.isdecimal() else None)
