"""Who a worker is, and how the others notice that it has died."""

from __future__ import annotations

import itertools
import logging
import os
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import sqlalchemy as sa

from bot.app.jobs import workflows
from bot.app.jobs.database import Times, reporting_outage

BEATS_PER_TIMEOUT = 6
_PREFIX = "worker:"

log = logging.getLogger("bot.app.heartbeat")


@dataclass(frozen=True)
class Instance:
    id: str
    folder: Path


def claim_instance(data_dir: Path) -> Instance:
    """An identity that no live process has, and that the next one started here inherits with its unfinished jobs."""
    import fcntl  # Windows lacks it, and `check` reads this module there

    data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    for slot in itertools.count(1):
        folder = data_dir / f"instance-{slot}"
        folder.mkdir(exist_ok=True)
        descriptor = os.open(folder / "id", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            # Never closed. Unlike flock, this lock is not shared with forks, so it ends with this very process.
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            continue
        break
    token = os.read(descriptor, 64).decode(errors="ignore").strip()
    if not token:
        token = secrets.token_hex(6)
        os.write(descriptor, token.encode())
    # The host name tells apart machines that were cloned with their data folder.
    return Instance(f"{socket.gethostname()}-{token}", folder)


def live_workers(engine: sa.Engine) -> set[str]:
    with reporting_outage():
        return Times(engine).running(_PREFIX)


class Heartbeat:
    def __init__(self, engine: sa.Engine, worker_id: str, timeout_seconds: float) -> None:
        self._engine = engine
        self._store = workflows.JobStore(engine)
        self._worker_id = worker_id
        self._timeout = timeout_seconds
        self._last_beat = self._steady_since = -timeout_seconds

    def beat(self) -> None:
        with reporting_outage():
            Times(self._engine).extend(_PREFIX + self._worker_id, self._timeout)
        now = monotonic()
        if now - self._last_beat > self._timeout / 2:
            self._steady_since = now
        self._last_beat = now

    def dead_workers(self) -> set[str]:
        """Those that hold jobs and have no heartbeat."""
        # After an outage of the database everyone looks dead. Give the others time to beat again.
        if self._last_beat - self._steady_since < self._timeout / 2:
            return set()
        # In this order, since a worker beats before it takes its first job.
        busy = self._store.busy_workers()
        return busy - live_workers(self._engine) - {self._worker_id}

    def resign(self) -> None:
        """Let the others take over at once what this worker did not finish."""
        with reporting_outage():
            Times(self._engine).drop(_PREFIX + self._worker_id)
