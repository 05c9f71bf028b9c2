"""Calls about the App itself: its registration, its installations and its webhook's deliveries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

from bot.github.api import Api
from bot.github.connect import app_api
from bot.github.credentials import AppCredentials

_NEXT_CURSOR = re.compile(r'<[^>]*[?&]cursor=([^&>]+)[^>]*>;\s*rel="next"')


@dataclass(frozen=True)
class NewApp:
    app_id: str
    html_url: str
    private_key: str = field(repr=False)
    webhook_secret: str | None = field(repr=False)


@dataclass(frozen=True)
class Grant:
    """What the App asks for, or what one installation has approved."""

    name: str
    permissions: Mapping[str, str]
    events: frozenset[str]
    html_url: str
    suspended: bool = False


@dataclass(frozen=True)
class Webhook:
    url: str
    content_type: str


@dataclass(frozen=True)
class DeliveryAttempt:
    id: int
    guid: str  # the same for every attempt at one delivery
    event: str
    delivered_at: float
    status_code: int  # 0: no reply came

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status_code < 300


def convert_manifest(api_url: str, code: str) -> NewApp:
    """Trade the code that ends the manifest flow for the credentials. It works once."""
    with closing(Api(api_url, None)) as api:
        app = api.send("POST", f"/app-manifests/{quote(code, safe='')}/conversions")
    return NewApp(str(app["id"]), app["html_url"], app["pem"], app.get("webhook_secret"))


def read_app(credentials: AppCredentials) -> Grant:
    with closing(app_api(credentials)) as api:
        app = api.get("/app")
    return _grant(app["slug"], app)


def read_installations(credentials: AppCredentials, max_pages: int) -> list[Grant]:
    with closing(app_api(credentials)) as api:
        listed = list(api.pages("/app/installations", max_pages))
    return [_grant((entry.get("account") or {}).get("login") or str(entry["id"]), entry) for entry in listed]


def _grant(name: str, data: Mapping[str, Any]) -> Grant:
    events = frozenset(data.get("events") or ())
    return Grant(name, data.get("permissions") or {}, events, data.get("html_url", ""), bool(data.get("suspended_at")))


def read_webhook(credentials: AppCredentials) -> Webhook:
    with closing(app_api(credentials)) as api:
        config = api.get("/app/hook/config")
    return Webhook(config.get("url", ""), config.get("content_type", "json"))


def delivery_attempts(credentials: AppCredentials, since: float) -> Iterator[DeliveryAttempt]:
    """Newest first. Unfiltered, because GitHub's `status=failure` may leave out attempts that got no reply."""
    query: dict[str, str] = {}
    while True:
        with closing(app_api(credentials)) as api:  # a long list outlasts one JWT
            page, links = api.page("/app/hook/deliveries", **query)
        attempts = [_attempt(entry) for entry in page]
        yield from (attempt for attempt in attempts if attempt.delivered_at >= since)
        cursor = _NEXT_CURSOR.search(links)
        if cursor is None or not attempts or attempts[-1].delivered_at < since:
            return
        query["cursor"] = unquote(cursor[1])


def _attempt(entry: Mapping[str, Any]) -> DeliveryAttempt:
    delivered_at = datetime.fromisoformat(entry["delivered_at"]).timestamp()
    return DeliveryAttempt(entry["id"], entry["guid"], entry["event"], delivered_at, entry.get("status_code") or 0)


def redeliver(credentials: AppCredentials, attempt_id: int) -> None:
    with closing(app_api(credentials)) as api:
        api.send("POST", f"/app/hook/deliveries/{attempt_id}/attempts")
