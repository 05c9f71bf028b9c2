"""The disk fills, or the database stops, while jobs run. Nobody restarts anything."""

import sqlite3
from contextlib import ExitStack, closing

import pytest
import requests

from tests.service.conftest import answer_to
from tests.service.processes import ROOT, wait_until
from tests.service.small_disk import CannotMount, SmallDisk

# One attempt, so that an outage which counted as the job's failure would park it.
SETTINGS = {"WORKER_TIMEOUT_SECONDS": 3, "JOB_ATTEMPTS": 1}


@pytest.fixture
def disk(tmp_path):
    with ExitStack() as stack:
        try:
            yield stack.enter_context(SmallDisk(tmp_path / "disk"))
        except CannotMount as reason:
            pytest.skip(str(reason))


def health(server):
    reply = requests.get(f"{server.url}/healthz", timeout=10)
    return reply.status_code, reply.json()["status"]


class MidJob:
    """One job about to post, one about to download, and a command queued behind the first."""

    def __init__(self, app):
        posting, self._post = app.hold("POST", "/comments$")
        self._posting, _ = app.report()
        assert posting.wait(60)
        downloading, self._download = app.hold("GET", "/tarball/")
        self._downloading, _ = app.report(app.github.add_repository("other/spotter", ROOT / "demo" / "project"))
        assert downloading.wait(60)
        self._command = self._posting.comment("maintainer", "/diagnose off")
        assert app.github.deliver(app.github.event(self._command)).status_code == 202

    def go_on(self, server):
        self._post.set()
        self._download.set()
        server.wait_for("job done")

    def assert_all_finish(self, server):
        wait_until(lambda: health(server) == (200, "ok"), "health")
        wait_until(lambda: not server.metric("queue_jobs"), "an empty queue")
        assert server.metric("database_up") == 1
        assert "is off on this issue" in answer_to(self._posting).body
        assert "```diff" in answer_to(self._downloading).body


def test_jobs_finish_once_a_full_disk_has_room(disk, app, github):
    server = app.serve(DATA_DIR=disk.folder, **SETTINGS)
    jobs = MidJob(app)
    with closing(sqlite3.connect(disk.folder / "jobs.sqlite")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the log's old pages would take the next writes
    disk.fill()
    jobs.go_on(server)
    assert server.wait_for("job waits")["detail"] == "out of room in DATA_DIR"
    disk.fill()  # again, as the failed download gave a little back
    wait_until(lambda: not server.metric("database_up"), "the metrics to show it")
    assert github.deliver(github.event(app.open_issue())).status_code == 503
    assert health(server) == (503, "disk full")
    assert server.metric("disk_free_bytes") < 2**20 and server.metric("queue_jobs") == 3

    disk.make_room()
    jobs.assert_all_finish(server)
    assert server.metric("resumed_jobs_total") == 2


def test_on_postgres_a_full_disk_delays_downloads_and_loses_no_webhook(disk, app, postgres):
    server = app.serve(DATA_DIR=disk.folder, DATABASE_URL=postgres.new_database(), **SETTINGS)
    wait_until(lambda: server.metric("workers"), "the worker")
    disk.fill()
    issue, _ = app.report()  # the first thing that the web process counts
    server.wait_for("job waits", count=2)
    assert (health(server), server.metric("database_up")) == ((503, "disk full"), 1)
    refused = app.run("worker", DATA_DIR=disk.folder)
    assert refused.returncode == 2 and "DATA_DIR" in refused.stderr and "Traceback" not in refused.stderr

    disk.make_room()
    answer_to(issue)
    assert health(server) == (200, "ok")


def test_jobs_finish_once_postgres_is_back(app, postgres):
    server = app.serve(DATABASE_URL=postgres.new_database(), **SETTINGS)
    jobs = MidJob(app)
    postgres.stop()
    try:
        jobs.go_on(server)
        assert (health(server), server.metric("database_up")) == ((503, "database unavailable"), 0)
    finally:
        postgres.start()
    jobs.assert_all_finish(server)
