"""Prometheus metrics. Counters are summed over this instance's processes; the queue is read from the database."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess, values
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bot.app.jobs.database import DatabaseUnavailable
from bot.app.jobs.health import Health
from bot.app.jobs.workflows import JobStore

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PREFIX = "inplace_doctor"
_ACKNOWLEDGEMENT_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 10)
_JOB_BUCKETS = (0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30, 60, 300, 1800, 3600)


class Metrics:
    """Make one before forking: every process then writes its own file in `folder`, and any can read them all."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._folder = folder
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        # The library makes this choice when it is imported, which is before the folder is known.
        values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]
        self.webhooks = _counter("webhooks", "Webhook requests.", "result")
        self.runs = _counter("job_runs", "Attempts at jobs, by how they ended.", "result")
        self.outcomes = _counter("outcomes", "Finished jobs, by what was done on GitHub.", "outcome")
        self.verdicts = _counter("verdicts", "Finished jobs that made a diagnosis.", "verdict")
        self.reports = _counter("reports", "Finished jobs whose report held an error.", "error", "verdict")
        self.withdrawals = _counter("withdrawals", "Lines withdrawn with `/diagnose wrong`.", "verdict")
        self.api_errors = _counter("github_errors", "GitHub API failures that ended a run or a sweep.", "kind")
        self.analyses_stopped = _counter("analyses_stopped", "Analyses that the sandbox ended.", "reason")
        self.redeliveries = _counter("redeliveries", "Failed deliveries that GitHub was asked to send again.")
        self.takeovers = _counter("takeovers", "Jobs taken over from dead workers.")
        self.resumed = _counter("resumed_jobs", "Jobs queued again because their progress could not be stored.")
        self.acknowledgement = _histogram("webhook", "Time to answer a webhook.", _ACKNOWLEDGEMENT_BUCKETS)
        self.run_time = _histogram("job_run", "Time that one attempt held a worker's slot.", _JOB_BUCKETS)
        self.latency = _histogram("job_latency", "Time from a webhook to the end of its job.", _JOB_BUCKETS)

    def reserve_space(self) -> None:
        """Call in each process before it has threads.

        The files are sparse and memory-mapped, so on a full disk, counting would kill the process with SIGBUS.
        """
        self.takeovers.inc(0)  # after a fork, this makes the process's own files
        for path in self._folder.glob(f"*_{os.getpid()}.db"):
            with path.open("r+b") as file:
                file.write(path.read_bytes())

    def render(self, store: JobStore, health: Health) -> bytes:
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry, str(self._folder))  # type: ignore[no-untyped-call]
        registry.register(_QueueCollector(store, health))
        return generate_latest(registry)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace=_PREFIX, registry=None)


def _histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
    return Histogram(f"{name}_seconds", meaning, namespace=_PREFIX, registry=None, buckets=buckets)


class _QueueCollector(Collector):
    def __init__(self, store: JobStore, health: Health) -> None:
        self._store = store
        self._health = health

    def collect(self) -> Iterator[GaugeMetricFamily]:
        workers, free_bytes = self._health.workers, self._health.free_bytes
        try:
            backlog = {} if workers is None else self._store.backlog()
        except DatabaseUnavailable:
            backlog = {}
        is_up = bool(backlog) and self._health.outage is None
        yield GaugeMetricFamily(f"{_PREFIX}_database_up", "Whether the database can be read and written.", value=is_up)
        if free_bytes is not None:
            yield GaugeMetricFamily(f"{_PREFIX}_disk_free_bytes", "Room for jobs and downloads.", value=free_bytes)
        if not backlog:
            return
        yield GaugeMetricFamily(f"{_PREFIX}_workers", "Workers with a current heartbeat.", value=workers)
        depth = GaugeMetricFamily(f"{_PREFIX}_queue_jobs", "Unfinished jobs.", labels=["state"])
        age = GaugeMetricFamily(f"{_PREFIX}_queue_age_seconds", "Time since the oldest was due.", labels=["state"])
        for state, jobs in backlog.items():
            depth.add_metric([state], jobs.jobs)
            age.add_metric([state], jobs.oldest_seconds)
        yield depth
        yield age
