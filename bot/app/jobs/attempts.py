"""One attempt at a stored job, and what follows from the way it ended."""

from __future__ import annotations

import errno
import logging
import random
import re
import time
from collections.abc import Callable

from bot.app.answering.events import Job
from bot.app.answering.sandbox import SandboxUnavailable
from bot.app.answering.services import Outcome
from bot.app.jobs.database import DatabaseUnavailable, Times, reporting_outage
from bot.app.jobs.metrics import Metrics
from bot.app.jobs.workflows import RunResult, Ticket
from bot.app.logs import about_delivery, describe_failure, redact
from bot.app.settings import Settings
from bot.github import GitHubError, Gone, RateLimited

_LONGEST_PAUSE_SECONDS = 3600
_LONGEST_STORAGE_PAUSE_SECONDS = 300
_COUNTED_SECONDS = 10 * 365 * 24 * 3600
_MOST_WAITS = 100  # persisting against a rate limit risks a ban, and an archive may never fit the disk

log = logging.getLogger("bot.app.attempts")


def error_kind(error: GitHubError) -> str:
    """`RateLimited` gives "rate_limited"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(error).__name__.replace("GitHubError", "Other")).lower()


class Attempts:
    def __init__(self, handle: Callable[[Job], Outcome], settings: Settings, times: Times, metrics: Metrics) -> None:
        self._handle = handle
        self._settings = settings
        self._times = times
        self._metrics = metrics

    def __call__(self, ticket: Ticket) -> RunResult:
        started = time.monotonic()
        with about_delivery(ticket.delivery):
            try:
                result = self._run(ticket)
            except DatabaseUnavailable:
                result = self._wait_for_storage(ticket, "without its database")
            except (GitHubError, SandboxUnavailable) as error:  # their messages are fit to keep
                result = self._failed(ticket, redact(str(error)))
            except Exception as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    result = self._wait_for_storage(ticket, "out of room in DATA_DIR")
                else:
                    result = self._failed(ticket, describe_failure(error))
            self._report(ticket, result, time.monotonic() - started)
        return result

    def _run(self, ticket: Ticket) -> RunResult:
        job = Job.from_dict(ticket.job)
        # The limit is the installation's, so all its jobs wait without asking GitHub again, on every worker.
        pause = f"rate-limit:{job.installation_id}"
        with reporting_outage():
            seconds = self._times.remaining(pause)
        if seconds:
            return self._wait(ticket, seconds)
        try:
            outcome = self._handle(job)
        except GitHubError as error:
            self._metrics.api_errors.labels(error_kind(error)).inc()
            if isinstance(error, RateLimited):
                with reporting_outage():
                    self._times.extend(pause, error.wait_seconds)
                return self._wait(ticket, error.wait_seconds)
            if not isinstance(error, Gone):
                raise
            outcome = Outcome("gone", str(error))
        return self._finished(ticket, outcome)

    def _finished(self, ticket: Ticket, outcome: Outcome) -> RunResult:
        # Every job reports all of its issue's, since the attempt that wrote one may not have heard that it did.
        for comment_id, verdict in outcome.withdrawals:
            with reporting_outage():
                is_new = self._times.claim(f"withdrawal:{comment_id}", _COUNTED_SECONDS)
            self._metrics.withdrawals.labels(verdict).inc(is_new)
        self._metrics.outcomes.labels(outcome.status).inc()
        self._metrics.latency.observe(max(0.0, time.time() - ticket.received_at))
        if outcome.verdict:
            self._metrics.verdicts.labels(outcome.verdict).inc()
        if outcome.error:
            self._metrics.reports.labels(outcome.error, outcome.verdict).inc()
        detail = redact(": ".join(filter(None, (outcome.status, outcome.verdict, outcome.reason))))
        # Parked, so that the answer can still be given once the permission is granted.
        return RunResult("park" if outcome.status == "forbidden" else "done", detail)

    def _wait(self, ticket: Ticket, seconds: float, why: str = "rate-limited") -> RunResult:
        if ticket.waits >= _MOST_WAITS:
            return RunResult("park", f"still {why} after {_MOST_WAITS} waits")
        return RunResult("wait", why, _spread(seconds))

    def _wait_for_storage(self, ticket: Ticket, why: str) -> RunResult:
        """It is not the job's fault, so it uses up no attempt."""
        pause = min(self._settings.retry_seconds * 2**ticket.waits, _LONGEST_STORAGE_PAUSE_SECONDS)
        return self._wait(ticket, pause, why)

    def _failed(self, ticket: Ticket, detail: str) -> RunResult:
        if ticket.failures + 1 >= self._settings.job_attempts:
            return RunResult("park", detail)
        pause = min(self._settings.retry_seconds * 2**ticket.failures, _LONGEST_PAUSE_SECONDS)
        return RunResult("retry", detail, _spread(pause))

    def _report(self, ticket: Ticket, result: RunResult, seconds: float) -> None:
        self._metrics.runs.labels(result.then).inc()
        self._metrics.run_time.observe(seconds)
        level, message = {
            "done": (logging.INFO, "job done"),
            "wait": (logging.INFO, "job waits"),
            "retry": (logging.WARNING, "job failed and will be retried"),
            "park": (logging.ERROR, "job parked"),
        }[result.then]
        issue = f"{ticket.job.get('repository_id')}:{ticket.job.get('issue')}"
        fields = {"issue": issue, "run": ticket.run, "detail": result.detail, "seconds": round(seconds, 3)}
        log.log(level, message, extra={**fields, "delay": round(result.delay_seconds, 1) or None})


def _spread(seconds: float) -> float:
    """Never sooner, and not all in the same instant."""
    return seconds * random.uniform(1, 1.1)
