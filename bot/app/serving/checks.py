"""What `inplace-doctor check` looks at. Each result that is not fine says how to mend it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bot.app.answering.config import CONFIG_PATH, MAX_CONFIG_BYTES, ConfigError, parse_config
from bot.app.serving.manifest import COMMENT_PERMISSIONS, base_manifest, lacking
from bot.app.settings import Settings, SettingsError, load_settings, read_environment
from bot.github import GitHubError, NotFound, Unauthorized

_INSTALLATION_PAGES = 10
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Result:
    status: Literal["ok", "note", "problem"]
    subject: str
    message: str


def check_config(path: Path) -> Result:
    """`path` is the file, or a checkout."""
    if path.is_dir():
        path /= CONFIG_PATH
        if not path.exists():
            if path.with_suffix(".yaml").exists():
                return Result(
                    "problem", "config", f"{path.with_suffix('.yaml')} is not read. Rename it to end in .yml."
                )
            return Result("ok", "config", f"there is no {path}, so the defaults apply")
    try:
        with path.open("rb") as file:
            config = parse_config(file.read(MAX_CONFIG_BYTES + 1))
    except OSError as error:
        return Result("problem", "config", f"{path} cannot be read: {error.strerror}.")
    except ConfigError as error:
        return Result("problem", "config", str(error).replace(CONFIG_PATH, str(path), 1))
    return Result("ok", "config", f"{path} is valid (comment: {config.comment}, pull_requests: {config.pull_requests})")


def check_everything() -> Iterator[Result]:
    has_config = any(Path(CONFIG_PATH).with_suffix(suffix).exists() for suffix in (".yml", ".yaml"))
    if has_config:
        yield check_config(Path())
    try:
        if has_config and not {"APP_ID", "PRIVATE_KEY", "PRIVATE_KEY_PATH"} & read_environment().keys():
            yield Result("note", "App", "no App is set up here, so only the repository's config was checked")
            return
        load_settings(app=True, webhook=True)
        yield Result("ok", "settings", "complete and valid")
    except SettingsError as error:
        yield from (Result("problem", "settings", problem) for problem in error.problems)
    # Whatever is missing, check the parts that do not depend on it.
    if settings := _settings_or_none(with_app=True):
        yield from _check_github(settings)
    if settings := _settings_or_none(with_app=False):
        yield from _check_storage(settings)


def _settings_or_none(*, with_app: bool) -> Settings | None:
    try:
        return load_settings(app=with_app)
    except SettingsError:
        return None


def _check_github(settings: Settings) -> Iterator[Result]:
    from bot.github import admin

    try:
        app = admin.read_app(settings.credentials)
    except (Unauthorized, NotFound) as error:
        yield Result(
            "problem",
            "key",
            f"{settings.github_api_url} did not accept it ({error}). Compare APP_ID with the App's settings page, "
            "generate a new private key there, and check GITHUB_API_URL and this machine's clock.",
        )
        return
    except GitHubError as error:
        yield Result("problem", "GitHub", f"{error}. Check GITHUB_API_URL ({settings.github_api_url}) and the network.")
        return
    yield Result("ok", "key", f"GitHub accepts it for the App {app.name}")

    manifest = base_manifest()
    where = "under 'Permissions & events' in the App's settings"
    if missing := lacking(app.permissions, COMMENT_PERMISSIONS):
        yield Result("problem", "permissions", f"the App cannot answer. Add {', '.join(missing)} {where}.")
    elif missing := lacking(app.permissions, manifest["default_permissions"]):
        yield Result("ok", "permissions", f"comments only; for pull requests, add {', '.join(missing)} {where}")
    else:
        yield Result("ok", "permissions", "comments and pull requests")
    if unsubscribed := sorted(set(manifest["default_events"]) - app.events):
        yield Result("problem", "events", f"subscribe to {' and '.join(unsubscribed)} {where}.")

    try:
        hook = admin.read_webhook(settings.credentials)
        yield _judge_webhook(hook.url, hook.content_type, settings.public_url)
    except NotFound:
        yield Result("problem", "webhook", "the App has none. Switch it on under 'General' in the App's settings.")
    except GitHubError as error:
        yield Result("problem", "webhook", f"it could not be read: {error}. Try again.")
    try:
        installations = admin.read_installations(settings.credentials, _INSTALLATION_PAGES)
    except GitHubError as error:
        yield Result("problem", "installations", f"they could not be listed: {error}. Try again.")
        return
    if not installations:
        yield Result("note", "installations", f"none yet. Install the App at {app.html_url}/installations/new")
    elif behind := [each.name for each in installations if lacking(each.permissions, app.permissions)]:
        message = f"the App's newest permissions await approval by {_some(behind)}, in the account's settings."
        unable = any(lacking(each.permissions, COMMENT_PERMISSIONS) for each in installations)
        yield Result("problem" if unable else "note", "installations", message)
    else:
        yield Result("ok", "installations", _some([each.name for each in installations]))
    if suspended := [each.name for each in installations if each.suspended]:
        yield Result("note", "installations", f"suspended on {_some(suspended)}; whoever suspended it can lift that.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (" and more" if len(names) > _NAMES_SHOWN else "")


def _judge_webhook(url: str, content_type: str, public_url: str | None) -> Result:
    where = "under 'General' in the App's settings"
    if content_type != "json":
        return Result("problem", "webhook", f"its content type is {content_type}. Set it to json {where}.")
    expected = f"{public_url or ''}/webhook"
    if not url.endswith(expected):  # a relay may forward it, so this is no certain fault
        return Result("note", "webhook", f"it goes to {url}, not to {expected}. If that is wrong, change it {where}.")
    return Result("ok", "webhook", url)


def _check_storage(settings: Settings) -> Iterator[Result]:
    from bot.app.jobs.database import DatabaseUnavailable, can_write, connect
    from bot.app.jobs.heartbeat import live_workers
    from bot.app.jobs.workflows import JobStore

    nearest = next(folder for folder in (settings.data_dir, *settings.data_dir.parents) if os.path.exists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Result("problem", "data", f"{settings.data_dir} cannot be written to. Set DATA_DIR to a folder that can.")
        return
    try:
        engine = connect(settings.database_url, patience_seconds=5)
        store = JobStore(engine)
        if not can_write(engine):
            yield Result("problem", "database", "it is read-only for this user. Make the user its owner.")
        elif not store.is_migrated():
            yield Result("ok", "database", f"{engine.dialect.name}; `serve` will create the tables")
        else:
            backlog, workers = store.backlog(), len(live_workers(engine))
            waiting = backlog["queued"].jobs + backlog["delayed"].jobs
            yield Result("ok", "database", f"{engine.dialect.name}; workers: {workers}, jobs waiting: {waiting}")
            if waiting and not workers:
                yield Result("note", "jobs", "no worker runs. Start `inplace-doctor serve` or `inplace-doctor worker`.")
            if parked := backlog["parked"].jobs:
                yield Result("note", "jobs", f"{parked} parked. `inplace-doctor jobs` lists and retries them.")
    except DatabaseUnavailable as outage:
        yield Result("problem", "database", f"{outage}. Start or create the database, or mend DATABASE_URL.")
