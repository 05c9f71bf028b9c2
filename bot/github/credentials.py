"""The two ways to act on GitHub."""

from __future__ import annotations

from dataclasses import dataclass, field

DEFAULT_API_URL = "https://api.github.com"


@dataclass(frozen=True)
class AppCredentials:
    app_id: str  # or the App's client ID
    private_key: str = field(repr=False)
    api_url: str = DEFAULT_API_URL


@dataclass(frozen=True)
class TokenCredentials:
    token: str | None = field(repr=False)  # None reads public repositories
    api_url: str = DEFAULT_API_URL
    login: str | None = None  # the author of its comments; None asks GitHub, and falls back on github-actions[bot]


Credentials = AppCredentials | TokenCredentials
