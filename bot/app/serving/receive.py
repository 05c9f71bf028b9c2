"""Handles one event inside a GitHub Actions run: the same handlers, with no server and no database."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from bot.app.answering.events import Job, job_for
from bot.app.answering.handlers import handle
from bot.app.answering.sandbox import Sandbox
from bot.app.answering.services import Outcome, Services
from bot.app.answering.tracer_link import actions_tracer
from bot.app.logs import configure_logging
from bot.app.settings import SettingsError, load_settings
from bot.github import RateLimited, TokenCredentials, Transient

ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 300  # a runner is paid for by the minute
# A job that runs the Action may have settings of these names for purposes of its own, such as a test database.
_SETTINGS = ("GITHUB_API_URL", "LOG_LEVEL", "RETRY_SECONDS", "ANALYSIS_SECONDS", "ANALYSIS_MEMORY_MB", "REPLAY")

log = logging.getLogger("bot.app.receive")


def receive(event: str | None, payload_path: Path | None, environment: Mapping[str, str]) -> Outcome:
    """`.env` is not read: in a workflow it would be the repository's, and could send the token elsewhere."""
    token = environment.get("GITHUB_TOKEN", "")
    demands = (
        (event, "The event's name is missing: pass --event, or set GITHUB_EVENT_NAME."),
        (payload_path, "The event's payload is missing: pass its file, or set GITHUB_EVENT_PATH."),
        (token, "GITHUB_TOKEN is not set. In a workflow, add `GITHUB_TOKEN: ${{ github.token }}` to the step's env."),
    )
    if not (event and payload_path and token):
        raise SettingsError([problem for value, problem in demands if not value])
    settings = load_settings(values={name: environment[name] for name in _SETTINGS if environment.get(name)})
    configure_logging(settings.log_level)
    job = job_for(event, _read_payload(payload_path))
    if job is None:
        return Outcome("silent", "the event is not about this error")
    sandbox = Sandbox(settings.analysis_seconds, settings.analysis_memory_mb, with_torch=settings.replay)
    with closing(sandbox):
        credentials = TokenCredentials(token, settings.github_api_url)
        services = Services(credentials, analyse=sandbox.analyse, find_tracer=lambda: actions_tracer(environment))
        return _handle_with_retries(job, services, settings.retry_seconds)


def _read_payload(path: Path) -> dict[str, object]:
    try:
        payload = json.loads(path.read_bytes())
    except OSError as error:
        raise SettingsError([f"The payload {path} cannot be read: {error.strerror}."]) from None
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise SettingsError([f"The payload {path} is not a JSON object."])
    return payload


def _handle_with_retries(job: Job, services: Services, retry_seconds: float) -> Outcome:
    for failures in range(ATTEMPTS - 1):
        try:
            return handle(job, services)
        except (Transient, RateLimited) as error:
            pause = error.wait_seconds if isinstance(error, RateLimited) else retry_seconds * 2**failures
            if pause > LONGEST_WAIT_SECONDS:
                raise
            log.warning("trying again", extra={"reason": error, "delay": pause})
            time.sleep(pause)
    return handle(job, services)
