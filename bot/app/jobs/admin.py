"""An operator's view of the stored jobs."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from bot.app.jobs.database import DatabaseUnavailable, connect
from bot.app.jobs.workflows import UNFINISHED, JobStore, StoredJob
from bot.app.settings import SettingsError, load_settings


@contextmanager
def open_store() -> Iterator[JobStore]:
    try:
        engine = connect(load_settings().database_url)
        store = JobStore(engine)
        if not store.is_migrated():
            raise SettingsError([f"{engine.url!r} holds no jobs. Use the DATA_DIR or DATABASE_URL that `serve` has."])
        yield store
    except DatabaseUnavailable as outage:
        raise SettingsError([f"The database cannot be used: {outage}."]) from None


def list_jobs(store: JobStore, *, with_done: bool, limit: int, as_json: bool) -> Iterator[str]:
    # Parked jobs come first, or a long queue would push them off the list.
    found = store.find(["parked"], limit)
    others = [state for state in UNFINISHED if state != "parked"]
    if len(found) < limit:
        found += store.find([*others, "done"] if with_done else others, limit - len(found))
    rows = [_row(job) for job in found]
    if as_json:
        yield from map(json.dumps, rows)
        return
    if rows:
        table = [[name.upper() for name in rows[0]], *([str(cell) for cell in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)
        yield ""
    backlog = store.backlog()
    yield ", ".join(f"{each.jobs} {state}" for state, each in backlog.items())
    if backlog["parked"].jobs:
        yield "Retry with `inplace-doctor jobs --retry DELIVERY` or `--retry-all`."


def _row(job: StoredJob) -> dict[str, object]:
    ticket = job.ticket
    return {
        "delivery": ticket.delivery,
        "state": job.state,
        "issue": f"{ticket.job.get('repository')}#{ticket.job.get('issue')}",
        "received": datetime.fromtimestamp(ticket.received_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "run": ticket.run,
        "detail": job.detail,
    }


def retry_parked(store: JobStore, deliveries: Collection[str] | None) -> Iterator[str]:
    """None retries all."""
    parked = [job.ticket for job in store.find(["parked"]) if deliveries is None or job.ticket.delivery in deliveries]
    if unknown := set(deliveries or ()) - {ticket.delivery for ticket in parked}:
        raise SettingsError([f"No parked job has the delivery id {each}." for each in sorted(unknown)])
    for ticket in parked:
        store.retry(ticket)
        yield f"{ticket.delivery} is queued again"
    if not parked:
        yield "No job is parked."
