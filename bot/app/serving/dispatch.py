"""The Action on `workflow_dispatch`: the repository's backlog, as the job's summary."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from bot.app.answering.services import Outcome
from bot.app.backlog.run import Run, surveyed
from bot.app.job_summary import append_summary
from bot.app.patience import Patience
from bot.app.settings import Settings, SettingsError
from bot.github import Credentials, Forbidden
from bot.github.reference import repository_named
from bot.render.backlog import render_summary

log = logging.getLogger("bot.app.receive")


def dispatch(
    payload: Mapping[str, Any], credentials: Credentials, settings: Settings, patiently: Patience, summary: str | None
) -> Outcome:
    """The log gets counts only, as a runner takes some of its lines for commands."""
    inputs = payload.get("inputs") or {}
    state, post = inputs.get("state") or "open", str(inputs.get("post") or "false").lower()
    if state not in ("open", "all") or post not in ("true", "false"):
        raise SettingsError(["The workflow's input `state` must be open or all, and `post` true or false."])
    name = repository_named((payload.get("repository") or {}).get("full_name", ""), settings.github_api_url)
    with surveyed(name, "all" if state == "all" else "open", credentials, settings, patiently, _log_step) as run:
        if post == "false":
            waiting = any(entry.is_to_answer for entry in run.backlog.entries)
            _write(summary, run, "This was a dry run. Run the workflow with `post` to answer them." * waiting, False)
            return Outcome("silent", f"a dry run; the job's summary has {len(run.backlog.entries)} reports")
        closing = "**It stopped early.** Run the workflow again to go on: no issue is answered twice."
        try:
            run.post()
            closing = ""
        except Forbidden as error:
            return Outcome("forbidden", str(error))
        finally:
            _write(summary, run, closing, True)
    written = sum(each.status in ("posted", "updated") for each in run.posted.values())
    return Outcome("posted" if written else "unchanged", f"wrote on {written} of {len(run.backlog.entries)} reports")


def _write(summary: str | None, run: Run, closing: str, has_posted: bool) -> None:
    append_summary(summary, render_summary(run.backlog, run.posted if has_posted else None, closing))


def _log_step(step: str, done: int, total: int | None) -> None:
    if done == total:
        log.info(step.lower(), extra={"done": done})
