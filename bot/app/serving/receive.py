"""Handles one event inside a GitHub Actions run: the same handlers, with no server and no database."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from bot.app.answering.events import job_for
from bot.app.answering.handlers import handle
from bot.app.answering.sandbox import Sandbox
from bot.app.answering.services import Outcome, Services
from bot.app.answering.tracer_link import actions_tracer
from bot.app.checking import Checked, check_pull_request
from bot.app.logs import configure_logging
from bot.app.patience import Patience
from bot.app.settings import SettingsError, load_job_settings
from bot.github import GitHubError, TokenCredentials

LONGEST_WAIT_SECONDS = 300  # a runner is paid for by the minute

log = logging.getLogger("bot.app.receive")


def receive(event: str | None, payload_path: Path | None, environment: Mapping[str, str]) -> Outcome | Checked:
    """`.env` is not read: in a workflow it would be the repository's, and could send the token elsewhere."""
    token = environment.get("GITHUB_TOKEN", "")
    demands = (
        (event, "The event's name is missing: pass --event, or set GITHUB_EVENT_NAME."),
        (payload_path, "The event's payload is missing: pass its file, or set GITHUB_EVENT_PATH."),
        (token, "GITHUB_TOKEN is not set. In a workflow, add `GITHUB_TOKEN: ${{ github.token }}` to the step's env."),
    )
    if not (event and payload_path and token):
        raise SettingsError([problem for value, problem in demands if not value])
    settings = load_job_settings(environment)
    configure_logging(settings.log_level)
    payload, credentials = _read_payload(payload_path), TokenCredentials(token, settings.github_api_url)
    patiently = Patience(settings.retry_seconds, LONGEST_WAIT_SECONDS, _log_wait)
    if event == "workflow_dispatch":
        from bot.app.serving.dispatch import dispatch

        return dispatch(payload, credentials, settings, patiently, environment.get("GITHUB_STEP_SUMMARY"))
    if event == "pull_request":
        return check_pull_request(payload, credentials, settings, patiently, environment.get("GITHUB_STEP_SUMMARY"))
    job = job_for(event, payload)
    if job is None:
        return Outcome("silent", "the event is not about this error")
    sandbox = Sandbox(settings.analysis_seconds, settings.analysis_memory_mb, with_torch=settings.replay)
    with closing(sandbox):
        services = Services(credentials, analyse=sandbox.analyse, find_tracer=lambda: actions_tracer(environment))
        return patiently(lambda: handle(job, services))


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


def _log_wait(error: GitHubError, seconds: float) -> None:
    log.warning("trying again", extra={"reason": error, "delay": seconds})
