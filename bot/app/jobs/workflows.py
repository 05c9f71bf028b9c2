"""Durable jobs. The only module that knows DBOS.

A job is a chain of runs, each one workflow with one step. A run that has to wait ends and enqueues the next with a
delay, because a step that slept would keep its worker's slot and block every other job of the same issue.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat
from dbos import error as dbos_error

from bot.app.answering.events import Job
from bot.app.jobs.database import DatabaseUnavailable, create_tables, is_missing_file, reporting_outage

# Stored with every job: after a change to any of these, jobs from before the upgrade would never run.
# A different sequence of steps needs a new workflow name, registered beside the old one.
APPLICATION = "inplace-doctor"
VERSION = "1"
QUEUE = "deliveries"
WORKFLOW = "handle_delivery_v1"
STEP = "attempt"

# One fewer than a worker's slots by default. It is no setting, as all instances must give an issue the same lane.
LANES_PER_INSTALLATION = 3

_MOST_RECOVERIES = 5  # a job that was running at this many deaths of a worker may be what kills them
_POLL_SECONDS = 0.1
_PRUNE_BATCH = 500

State = Literal["queued", "running", "delayed", "parked", "done"]
_STATUSES: dict[State, list[str]] = {
    "queued": ["ENQUEUED"],
    "running": ["PENDING"],
    "delayed": ["DELAYED"],
    "parked": ["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED", "CANCELLED"],
    "done": ["SUCCESS"],
}
_STATE_OF = {status: state for state, statuses in _STATUSES.items() for status in statuses}
UNFINISHED: tuple[State, ...] = ("queued", "running", "delayed", "parked")


@dataclass(frozen=True)
class Ticket:
    """All that is stored of a job. New fields need a default, so that stored tickets still load."""

    delivery: str
    partition: str  # DBOS runs one job of a partition at a time
    job: dict[str, Any]
    received_at: float
    run: int = 1
    failures: int = 0
    waits: int = 0

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Ticket:
        # During a rolling upgrade an older worker meets fields that it does not know.
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})

    @property
    def id(self) -> str:
        return self.delivery if self.run == 1 else f"{self.delivery}.{self.run}"


@dataclass(frozen=True)
class RunResult:
    """`detail` is stored and shown to the operator, so it holds no issue text, source or secret."""

    then: Literal["done", "retry", "wait", "park"]  # only "retry" counts as a failure
    detail: str
    delay_seconds: float = 0.0


@dataclass(frozen=True)
class StoredJob:
    ticket: Ticket
    state: State
    detail: str


@dataclass(frozen=True)
class Backlog:
    jobs: int = 0
    oldest_seconds: float = 0.0


class JobParked(Exception):
    """Ends a workflow in DBOS's ERROR state, where it stays until an operator retries it."""


class _Unrecorded(BaseException):
    """Ends a run whose progress could not be stored. DBOS would park it for an `Exception`; this leaves it held."""


class Runs:
    """The runs that have a thread in this process, and the rescue of those that the database wrongly says have one.

    DBOS waits for a Postgres that is down. But it drops a run on other errors, such as SQLite's for a full disk, and
    the job then stays `running`, with all that is queued behind it.
    """

    def __init__(self, engine: sa.Engine, worker_id: str) -> None:
        self._store = JobStore(engine)
        self._worker_id = worker_id
        self._live: list[str] = []
        self._suspects: set[str] = set()

    @contextmanager
    def running(self, run_id: str) -> Iterator[None]:
        self._live.append(run_id)
        try:
            with reporting_outage():
                yield
        except DatabaseUnavailable:
            raise _Unrecorded from None
        finally:
            self._live.remove(run_id)

    def resume_dropped(self) -> int:
        """Call every few seconds. One sighting is not enough, as a run has no thread yet just after its claim."""
        earlier, self._suspects = self._suspects, set()
        threadless = self._store.held_by(self._worker_id) - set(self._live)
        dropped = threadless & earlier
        self._suspects = threadless
        for run_id in dropped:
            self._store.resume(run_id)
            self._suspects.remove(run_id)
        return len(dropped)


def _options(ticket: Ticket) -> EnqueueOptions:
    return {
        "workflow_name": WORKFLOW,
        "queue_name": QUEUE,
        "workflow_id": ticket.id,
        "queue_partition_key": ticket.partition,
        "app_version": VERSION,
        "serialization_type": WorkflowSerializationFormat.PORTABLE,
    }


def _client(engine: sa.Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        application_name=APPLICATION,
        serializer=DBOSPortableJSONSerializer(),
        retry_connection_errors=False,  # the default blocks until the database is back
        lazy=True,
    )


def migrate(engine: sa.Engine) -> None:
    """Create or upgrade every table. Safe to run from several processes at once."""
    with reporting_outage():
        create_tables(engine)
        try:
            DBOS.migrate(engine.url.render_as_string(hide_password=False))
        except dbos_error.DBOSException as error:
            raise DatabaseUnavailable(f"the job tables could not be migrated: {error}") from None


class JobStore:
    """Adds and inspects jobs without running any. With the database down, every method raises at once."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._client = _client(engine)
        # DBOS's client can list workflows but not count them.
        self._runs = sa.table(
            "workflow_status",
            *map(sa.column, ("workflow_uuid", "status", "name", "executor_id", "created_at", "delay_until_epoch_ms")),
            *map(sa.column, ("queue_name", "queue_partition_key")),
            schema=None if engine.dialect.name == "sqlite" else "dbos",
        )

    def is_migrated(self) -> bool:
        if is_missing_file(self._engine):
            return False
        with reporting_outage():
            return sa.inspect(self._engine).has_table(self._runs.name, self._runs.schema)

    def partition_for(self, job: Job) -> str:
        """One of its installation's few lanes, so that no installation fills the workers. An issue keeps to one lane.

        Release 0.1 gave each issue a partition. While a job is left in that, the issue's new jobs queue behind it.
        """
        runs = self._runs.c
        earlier = sa.select(runs.status).where(
            runs.queue_name == QUEUE,
            runs.status.in_(_statuses(("queued", "running", "delayed"))),
            runs.queue_partition_key == job.partition_key,
        )
        with reporting_outage(), self._engine.connect() as connection:
            if connection.scalar(earlier.limit(1)):
                return job.partition_key
        return f"installation-{job.installation_id}:{(job.repository_id + job.issue) % LANES_PER_INSTALLATION}"

    def add(self, ticket: Ticket) -> bool:
        """Store the job durably. False if this delivery is already known."""
        options: EnqueueOptions = {**_options(ticket), "workflow_id_reuse_policy": "reject"}
        try:
            # In a transaction of our own, since plain `enqueue` retries a locked SQLite file for ever.
            with reporting_outage(), self._engine.begin() as connection:
                self._client.enqueue_in_transaction(connection, options, asdict(ticket))
        except dbos_error.DBOSWorkflowIDInUseError:
            return False
        return True

    def backlog(self) -> dict[State, Backlog]:
        runs = self._runs.c
        due_at = sa.func.coalesce(runs.delay_until_epoch_ms, runs.created_at)
        query = (
            sa.select(runs.status, sa.func.count(), sa.func.min(due_at))
            .where(runs.name == WORKFLOW, runs.status.in_(_statuses(UNFINISHED)))
            .group_by(runs.status)
        )
        backlog = dict.fromkeys(UNFINISHED, Backlog())
        with reporting_outage(), self._engine.connect() as connection:
            for status, count, oldest_ms in connection.execute(query):
                so_far = backlog[_STATE_OF[status]]
                age = max(so_far.oldest_seconds, time.time() - oldest_ms / 1000)
                backlog[_STATE_OF[status]] = Backlog(so_far.jobs + count, age)
        return backlog

    def busy_workers(self) -> set[str]:
        runs = self._runs.c
        query = sa.select(runs.executor_id).distinct().where(runs.status == "PENDING", runs.name == WORKFLOW)
        with reporting_outage(), self._engine.connect() as connection:
            return set(connection.scalars(query))

    def held_by(self, worker_id: str) -> set[str]:
        runs = self._runs.c
        query = sa.select(runs.workflow_uuid).where(runs.status == "PENDING", runs.executor_id == worker_id)
        with reporting_outage(), self._engine.connect() as connection:
            return set(connection.scalars(query))

    def resume(self, run_id: str) -> None:
        """Queue an unfinished run again. A step whose result was stored is not repeated."""
        with reporting_outage():
            self._client.resume_workflow(run_id, queue_name=QUEUE)

    def find(self, states: Collection[State], limit: int | None = None) -> list[StoredJob]:
        """Newest first."""
        with reporting_outage():
            rows = self._client.list_workflows(name=WORKFLOW, status=_statuses(states), limit=limit, sort_desc=True)
        found = []
        for row in rows:
            if row.input is None:  # pruned between the two reads
                continue
            detail = str(row.error or row.output or "")
            if row.status == "MAX_RECOVERY_ATTEMPTS_EXCEEDED":
                detail = f"its worker died {_MOST_RECOVERIES + 1} times while running it"
            found.append(StoredJob(Ticket.from_stored(row.input["args"][0]), _STATE_OF[row.status], detail))
        return found

    def retry(self, parked: Ticket) -> None:
        """Queue a parked job again, with all its attempts."""
        fresh = replace(parked, run=parked.run + 1, failures=0, waits=0)
        while not self.add(fresh):
            fresh = replace(fresh, run=fresh.run + 1)
        with reporting_outage():
            self._client.delete_workflows([parked.id])

    def prune(self, state: Literal["done", "parked"], older_than: timedelta) -> int:
        before = (datetime.now(UTC) - older_than).isoformat()
        pruned = 0
        with reporting_outage():
            while rows := self._client.list_workflows(
                name=WORKFLOW,
                status=_STATUSES[state],
                end_time=before,
                limit=_PRUNE_BATCH,
                load_input=False,
                load_output=False,
            ):
                self._client.delete_workflows([row.workflow_id for row in rows])
                pruned += len(rows)
        return pruned


def _statuses(states: Collection[State]) -> list[str]:
    return [status for state in states for status in _STATUSES[state]]


def start_running(engine: sa.Engine, worker_id: str, concurrency: int, attempt: Callable[[Ticket], RunResult]) -> Runs:
    """Run jobs in background threads, beginning with those that this worker held when it last died.

    `attempt` must not raise, and may be called twice for one ticket.
    """
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": VERSION,
            "executor_id": worker_id,
            "system_database_engine": engine,
            "system_database_url": engine.url.render_as_string(hide_password=False),
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "log_level": "WARNING",
        }
    )

    runs = Runs(engine, worker_id)

    @DBOS.step(name=STEP)
    def step(stored: dict[str, Any]) -> dict[str, Any]:
        return asdict(attempt(Ticket.from_stored(stored)))

    @DBOS.workflow(
        name=WORKFLOW, max_recovery_attempts=_MOST_RECOVERIES, serialization_type=WorkflowSerializationFormat.PORTABLE
    )
    def workflow(stored: dict[str, Any]) -> str:
        ticket = Ticket.from_stored(stored)
        with runs.running(ticket.id):
            result = RunResult(**step(stored))
            if result.then == "park":
                raise JobParked(result.detail)
            if result.then != "done":
                failed = result.then == "retry"
                later = replace(
                    ticket, run=ticket.run + 1, failures=ticket.failures + failed, waits=ticket.waits + (not failed)
                )
                options: EnqueueOptions = {**_options(later), "delay_seconds": result.delay_seconds}
                DBOS.enqueue_workflow_with_options(options, {**stored, **asdict(later)})
        return result.detail

    # Before the launch, or DBOS would notice the queue only a second later.
    _client(engine).register_queue(
        QUEUE,
        worker_concurrency=concurrency,
        partition_concurrency=1,
        polling_interval_sec=_POLL_SECONDS,
        on_conflict="always_update",
    )
    DBOS.launch()
    return runs


def take_over(worker_ids: Collection[str]) -> int:
    """Queue again what these dead workers were running."""
    return len(DBOS.recover_workflows(list(worker_ids)))


def stop_running(drain_seconds: float) -> None:
    """Start no more jobs, and wait for the running ones. Those that outlast the wait stay stored."""
    DBOS.destroy(workflow_completion_timeout_sec=math.ceil(drain_seconds))
