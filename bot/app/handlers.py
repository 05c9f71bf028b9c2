"""Runs one job."""

from __future__ import annotations

from bot.app.events import Job
from bot.app.services import Outcome, Services


def handle(job: Job, services: Services) -> Outcome:
    """Safe to run twice. Raises `RateLimited` and `Transient` for the caller to retry."""
    raise NotImplementedError
