"""A worker: runs jobs, keeps its heartbeat, and takes its turn at the chores that all workers share."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from bot.app.answering.handlers import handle
from bot.app.answering.sandbox import AnalysisStopped, Sandbox
from bot.app.answering.services import AnalysisRequest, Services
from bot.app.answering.tracer_link import OwnTracer
from bot.app.jobs import workflows
from bot.app.jobs.attempts import Attempts, error_kind
from bot.app.jobs.database import DatabaseUnavailable, Times, connect, reporting_outage
from bot.app.jobs.heartbeat import BEATS_PER_TIMEOUT, Heartbeat
from bot.app.jobs.metrics import Metrics
from bot.app.jobs.sweep import Sweep
from bot.app.settings import Settings
from bot.github import GitHubError, RateLimited
from bot.model.diagnosis import Diagnosis

PARKED_DAYS = 30
_PRUNE_SECONDS = 3600
_SHUTDOWN_SECONDS = 5  # on top of the drain; with the database down, DBOS would wait far longer

log = logging.getLogger("bot.app.worker")


class Worker:
    def __init__(self, settings: Settings, worker_id: str, metrics: Metrics) -> None:
        self._settings = settings
        self._id = worker_id
        self._metrics = metrics
        self._sandbox = Sandbox(settings.analysis_seconds, settings.analysis_memory_mb, with_torch=settings.replay)
        # If a power cut undoes a worker's commit, a job runs again. That beats making webhooks wait for the disk.
        self._engine = connect(settings.database_url, connections=settings.job_concurrency + 8, flush=False)
        self._times = Times(self._engine)
        self._heartbeat = Heartbeat(self._engine, worker_id, settings.worker_timeout_seconds)
        self._draining = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        """Returns once jobs run. Until the sandbox is warm, they are left to other workers."""
        settings = self._settings
        self._sandbox.wait_until_warm()
        services = Services(
            settings.credentials,
            analyse=self._analyse,
            tracer_url=settings.tracer_url,
            find_tracer=OwnTracer(settings.credentials),
        )
        attempts = Attempts(lambda job: handle(job, services), settings, self._times, self._metrics)
        self._heartbeat.beat()
        beat_seconds = settings.worker_timeout_seconds / BEATS_PER_TIMEOUT
        self._repeat("heartbeat", self._heartbeat.beat, beat_seconds, until=self._stopped)
        with reporting_outage():
            runs = workflows.start_running(self._engine, self._id, settings.job_concurrency, attempts)
        self._repeat("resuming", lambda: self._resume_dropped(runs), beat_seconds, until=self._draining)
        self._repeat("take-over", self._take_over, beat_seconds, until=self._draining)
        self._repeat("pruning", self._prune, _PRUNE_SECONDS / 10, until=self._draining)
        if settings.sweep_seconds:
            self._repeat("sweep", self._sweep, settings.sweep_seconds / 4, until=self._draining)
        log.info("worker started", extra={"worker": self._id, "concurrency": settings.job_concurrency})

    def stop(self) -> None:
        """Drain. The process must exit right after, as jobs that outlasted the drain are then up for take-over."""
        self._draining.set()
        drain = threading.Thread(target=self._drain, daemon=True)
        drain.start()
        drain.join(self._settings.drain_seconds + _SHUTDOWN_SECONDS)

    def _drain(self) -> None:
        workflows.stop_running(self._settings.drain_seconds)
        self._stopped.set()
        with suppress(DatabaseUnavailable):
            self._heartbeat.resign()

    def _analyse(self, request: AnalysisRequest) -> Diagnosis:
        try:
            return self._sandbox.analyse(request)
        except AnalysisStopped as stop:
            self._metrics.analyses_stopped.labels(stop.reason).inc()
            log.warning("analysis stopped", extra={"reason": stop})
            raise

    def _repeat(self, name: str, chore: Callable[[], None], seconds: float, until: threading.Event) -> None:
        def loop() -> None:
            while not until.is_set():
                try:
                    with reporting_outage():
                        chore()
                except (DatabaseUnavailable, GitHubError) as error:
                    log.warning(f"{name} failed", extra={"reason": error})
                except Exception:
                    log.exception(f"{name} failed")
                until.wait(seconds)

        threading.Thread(target=loop, name=name, daemon=True).start()

    def _resume_dropped(self, runs: workflows.Runs) -> None:
        if resumed := runs.resume_dropped():
            self._metrics.resumed.inc(resumed)
            log.warning("resumed jobs whose progress could not be stored", extra={"jobs": resumed})

    def _take_over(self) -> None:
        if dead := self._heartbeat.dead_workers():
            taken = workflows.take_over(dead)
            self._metrics.takeovers.inc(taken)
            log.warning("took over from dead workers", extra={"workers": " ".join(sorted(dead)), "jobs": taken})

    def _prune(self) -> None:
        if not self._times.claim("turn:prune", _PRUNE_SECONDS):
            return
        store, keep = workflows.JobStore(self._engine), timedelta(days=self._settings.keep_days)
        done = store.prune("done", keep)
        parked = store.prune("parked", max(keep, timedelta(days=PARKED_DAYS)))
        self._times.drop_older_than(timedelta(days=PARKED_DAYS).total_seconds())
        if done or parked:
            log.info("old jobs pruned", extra={"done": done, "parked": parked})

    def _sweep(self) -> None:
        interval = self._settings.sweep_seconds
        if not self._times.claim("turn:sweep", interval):
            return
        try:
            Sweep(self._engine, self._settings.credentials, interval).run(self._metrics.redeliveries.inc)
        except GitHubError as error:
            self._metrics.api_errors.labels(error_kind(error)).inc()
            if isinstance(error, RateLimited):
                self._times.extend("turn:sweep", error.wait_seconds)
            raise
