"""Turns credentials into a connection to one repository."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import NamedTuple

from github import Auth

from bot.github.api import Api
from bot.github.credentials import AppCredentials, Credentials, TokenCredentials
from bot.github.errors import Forbidden, Gone, NotFound, Rejected, Transient, Unauthorized
from bot.github.repository import ACTIONS_LOGIN, Repository

_JWT_REUSE_SECONDS = 120  # PyGithub's last 300


class Found(NamedTuple):
    """What a webhook would have said of a repository."""

    id: int
    full_name: str
    installation_id: int | None


def find_repository(credentials: Credentials, name: str) -> Found:
    """Follows a rename."""
    if isinstance(credentials, TokenCredentials):
        with closing(token_api(credentials)) as api:
            try:
                details = api.get(f"/repos/{name}")
            except NotFound:
                hint = "the token cannot see it" if credentials.token else "it is private and GITHUB_TOKEN is not set"
                raise NotFound(f"{name} does not exist, or {hint}") from None
        return Found(details["id"], details["full_name"], None)
    with closing(app_api(credentials)) as app:
        try:
            installation_id = app.get(f"/repos/{name}/installation")["id"]
        except NotFound:
            raise NotFound(f"the App is not installed on {name}: install it there, or set GITHUB_TOKEN") from None
        grant = app.send("POST", f"/app/installations/{installation_id}/access_tokens", {})
    details = find_repository(TokenCredentials(grant["token"], credentials.api_url), name)
    return details._replace(installation_id=installation_id)


@contextmanager
def connect(
    credentials: Credentials, repository_id: int, full_name: str, installation_id: int | None, write_pause: float
) -> Iterator[Repository]:
    """The repository with this ID, under whatever name it has now."""
    if isinstance(credentials, TokenCredentials):
        with closing(token_api(credentials, write_pause)) as api:
            details = api.get(f"/repos/{full_name}")
            if details["id"] != repository_id:
                raise Gone("another repository has taken the name")
            login = credentials.login or (_token_login(api) if credentials.token else "")
            yield Repository(api, details, login=login)
        return

    if installation_id is None:
        raise Gone("the event names no installation")
    with closing(app_api(credentials)) as app:
        try:
            # Narrowed to the one repository, which also makes GitHub tell its current name.
            grant = app.send(
                "POST", f"/app/installations/{installation_id}/access_tokens", {"repository_ids": [repository_id]}
            )
        except (NotFound, Rejected):
            raise Gone("uninstalled") from None
    login = _app_login(credentials, hour=int(time.time() // 3600))
    with closing(Api(credentials.api_url, Auth.Token(grant["token"]), write_pause)) as api:
        try:
            details = (grant.get("repositories") or [{"full_name": full_name}])[0]
            if "default_branch" not in details:  # the list is optional, and emulators abridge it
                details = api.get(f"/repos/{details['full_name']}")
            yield Repository(api, details, login=login, permissions=grant.get("permissions"))
        except Unauthorized:
            # The next attempt gets a new token, or learns that the App was uninstalled.
            raise Transient("the installation's token ended during the job") from None


def app_api(credentials: AppCredentials) -> Api:
    """A connection as the App itself, good for three minutes."""
    jwt = _jwt(credentials.app_id, credentials.private_key, period=int(time.time() // _JWT_REUSE_SECONDS))
    return Api(credentials.api_url, Auth.AppAuthToken(jwt))


def token_api(credentials: TokenCredentials, write_pause: float = 0.0) -> Api:
    token = (credentials.token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Unauthorized("the token has characters that no GitHub token has")
    return Api(credentials.api_url, Auth.Token(token) if token else None, write_pause)


@lru_cache(maxsize=8)
def _jwt(app_id: str, private_key: str, period: int) -> str:
    """Cached, because each signature loads and checks the RSA key again."""
    return Auth.AppAuth(app_id, private_key).token


@lru_cache(maxsize=8)
def _app_login(credentials: AppCredentials, hour: int) -> str:
    with closing(app_api(credentials)) as app:
        return f"{app.get('/app')['slug']}[bot]"


def _token_login(api: Api) -> str:
    try:
        return str(api.get("/user")["login"])
    except Forbidden:  # a workflow's token belongs to no user
        return ACTIONS_LOGIN
