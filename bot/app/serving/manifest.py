"""What the App asks GitHub for, read from `app.yml`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import yaml

from bot.bundled import bundled
from bot.github import DEFAULT_API_URL

# The part of what `app.yml` asks for that an App without pull requests needs.
COMMENT_PERMISSIONS = {"metadata": "read", "contents": "read", "issues": "write"}
_LEVELS = ("read", "write", "admin")


def base_manifest() -> dict[str, Any]:
    return dict(yaml.safe_load(bundled("app.yml").read_text(encoding="utf-8")))


def build_manifest(
    public_url: str, redirect_url: str, *, name: str | None, pull_requests: bool, public: bool
) -> dict[str, Any]:
    manifest = base_manifest()
    return manifest | {
        "name": name or manifest["name"],
        "url": public_url,
        "hook_attributes": {"url": f"{public_url}/webhook", "active": True},
        "redirect_url": redirect_url,
        "public": public,
        "default_permissions": manifest["default_permissions"] if pull_requests else COMMENT_PERMISSIONS,
    }


def lacking(granted: Mapping[str, str], needed: Mapping[str, str]) -> list[str]:
    """Such as ["issues: write"]."""
    return [
        f"{name}: {level}" for name, level in needed.items() if granted.get(name) not in _LEVELS[_LEVELS.index(level) :]
    ]


def api_url_of(web_url: str) -> str:
    parts = urlsplit(web_url)
    if parts.netloc in ("github.com", "www.github.com"):
        return DEFAULT_API_URL
    if parts.netloc.endswith(".ghe.com"):
        return f"https://api.{parts.netloc}"
    return f"{web_url}/api/v3"


def web_url_of(api_url: str) -> str:
    if api_url.endswith("/api/v3"):
        return api_url.removesuffix("/api/v3")
    return api_url.replace("://api.", "://", 1)
