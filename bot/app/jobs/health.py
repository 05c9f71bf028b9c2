"""Whether this instance can store and run jobs. `/healthz` and the metrics both report it."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from bot.app.jobs.database import DatabaseUnavailable, Times, reporting_outage
from bot.app.jobs.heartbeat import live_workers

# A disk is never full to the byte, and one short write can succeed where a job's would not.
LEAST_FREE_BYTES = 1024 * 1024
_PROBE_SECONDS = 1  # anyone may ask, so not every question is a write to the disk


@dataclass(frozen=True)
class Health:
    workers: int | None  # None: the database cannot be read
    outage: str | None  # why it cannot be read or written
    free_bytes: int | None  # None: this instance stores nothing locally

    @property
    def problem(self) -> str | None:
        if self.free_bytes is not None and self.free_bytes < LEAST_FREE_BYTES:
            return "disk full"
        return None if self.outage is None else "database unavailable"


def check_health(engine: sa.Engine, download_folders: Collection[Path]) -> Health:
    workers = outage = None
    try:
        workers = len(live_workers(engine))
        with reporting_outage():  # a database that is full or read-only still answers reads
            Times(engine).claim("turn:health", _PROBE_SECONDS)
    except DatabaseUnavailable as error:
        outage = str(error)
    folders = list(download_folders)
    if engine.dialect.name == "sqlite":
        folders.append(Path(engine.url.database or "").parent)
    return Health(workers, outage, min(map(_free_bytes, folders), default=None))


def _free_bytes(folder: Path) -> int:
    try:
        return shutil.disk_usage(folder).free
    except OSError:  # a folder that is gone, or whose disk is, has no room either
        return 0
