"""The job store and the shared times, on SQLite and on Postgres."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot.app.answering.events import Job
from bot.app.jobs import database, workflows
from bot.app.jobs.database import Times
from bot.app.jobs.heartbeat import Heartbeat
from bot.app.jobs.workflows import JobStore, Ticket
from bot.app.settings import load_settings
from tests.service.conftest import answer_to
from tests.service.processes import wait_until

# What release 0.1 stores. If a test here fails, an upgrade would strand acknowledged jobs: mend the code, not this.
STORED_AS = {
    "name": "handle_delivery_v1",
    "queue_name": "deliveries",
    "application_name": "inplace-doctor",
    "application_version": "1",
    "serialization": "portable_json",
}


def stored_input(repository_id, installation_id):
    job = {"repository_id": repository_id, "repository": "acme/spotter", "issue": 1}
    job |= {"installation_id": installation_id, "comment_id": None}
    ticket = {"delivery": "d-1", "partition": f"{repository_id}:1", "job": job, "received_at": 1700000000.5}
    return {"positionalArgs": [{**ticket, "run": 1, "failures": 0, "waits": 0}], "namedArgs": {}}


def execute(engine, statement, **values):
    schema = "" if engine.dialect.name == "sqlite" else "dbos."
    with engine.begin() as connection:
        result = connection.execute(sa.text(statement.replace("@", schema)), values)
        return result.mappings().all() if result.returns_rows else None


def add(engine, delivery, status="ENQUEUED", days_old=0, worker=None):
    assert JobStore(engine).add(Ticket(delivery, "1:1", {}, time.time()))
    execute(
        engine,
        "UPDATE @workflow_status SET status = :status, created_at = :at, executor_id = :worker "
        "WHERE workflow_uuid = :delivery",
        status=status,
        at=int((time.time() - days_old * 86400) * 1000),
        worker=worker,
        delivery=delivery,
    )


def test_the_stored_format_is_pinned(engine):
    pinned = stored_input(7, 8)
    JobStore(engine).add(Ticket.from_stored(pinned["positionalArgs"][0]))
    [row] = execute(engine, "SELECT * FROM @workflow_status")
    assert row.items() >= {**STORED_AS, "workflow_uuid": "d-1", "queue_partition_key": "7:1"}.items()
    assert json.loads(execute(engine, "SELECT inputs FROM @workflow_input")[0]["inputs"]) == pinned


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_worker_runs_a_job_of_another_release_and_parks_one_that_kills_workers(app, engine, database_url):
    issue = app.open_issue()
    pinned = stored_input(app.repo.id, app.repo.installation.id)
    pinned["positionalArgs"][0]["field_of_a_later_release"] = True
    add(engine, "d-1")
    execute(engine, f"UPDATE @workflow_status SET {', '.join(f'{key} = :{key}' for key in STORED_AS)}", **STORED_AS)
    execute(engine, "UPDATE @workflow_input SET inputs = :inputs", inputs=json.dumps(pinned))
    add(engine, "killer")
    execute(engine, "UPDATE @workflow_status SET recovery_attempts = 6 WHERE workflow_uuid = 'killer'")
    add(engine, "old", "SUCCESS", days_old=8)

    worker = app.start("worker", DATABASE_URL=database_url)
    answer_to(issue)
    assert worker.wait_for("old jobs pruned")["done"] == 1
    worker.wait_for("job done")
    [step] = wait_until(lambda: execute(engine, "SELECT function_name, output FROM @operation_outputs"), "its step")
    assert step["function_name"] == "attempt"
    assert json.loads(step["output"]).keys() == {"then", "detail", "delay_seconds"}
    [parked] = wait_until(lambda: JobStore(engine).find(["parked"]), "a parked job")
    assert (parked.ticket.delivery, parked.detail) == ("killer", "its worker died 6 times while running it")


def test_an_issue_keeps_its_released_partition_until_that_is_empty(engine):
    store, job = JobStore(engine), Job(1, "acme/spotter", 1, installation_id=8)
    lane = store.partition_for(job)
    add(engine, "d-1")
    for status in ("ENQUEUED", "PENDING", "DELAYED"):
        execute(engine, "UPDATE @workflow_status SET status = :status", status=status)
        assert store.partition_for(job) == "1:1" != lane
    execute(engine, "UPDATE @workflow_status SET status = 'SUCCESS'")
    assert store.partition_for(Job(1, "acme/renamed", 1, installation_id=8, comment_id=5)) == lane


def test_pruning_takes_only_old_jobs_of_that_state(engine):
    for name, status, days in [("a", "SUCCESS", 8), ("b", "SUCCESS", 6), ("c", "ENQUEUED", 9), ("d", "ERROR", 9)]:
        add(engine, name, status, days)
    store = JobStore(engine)
    assert store.prune("done", timedelta(days=7)) == 1
    left = execute(engine, "SELECT workflow_uuid FROM @workflow_input")
    assert {row["workflow_uuid"] for row in left} == {"b", "c", "d"}
    assert store.backlog()["queued"].oldest_seconds == pytest.approx(9 * 86400, abs=600)


def test_several_processes_may_migrate_at_once(database_url):
    url = load_settings(values={"DATABASE_URL": database_url}).database_url
    engines = [database.connect(url) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(workflows.migrate, engines))
    assert JobStore(engines[0]).add(Ticket("d-1", "1:1", {}, 0.0))


def test_one_caller_gets_a_turn_and_a_pause_is_never_shortened(engine):
    times = Times(engine)
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda _: times.claim("turn", 600), range(6))) == 1
    times.extend("pause", 600)
    times.extend("pause", 1)
    assert 500 < times.remaining("pause") <= 600
    assert times.remaining("unknown") == 0


def test_nobody_is_called_dead_right_after_an_outage(engine, monkeypatch):
    add(engine, "d-1", "PENDING", worker="silent")
    add(engine, "d-2", "PENDING", worker="alive")
    Heartbeat(engine, "alive", 600).beat()
    mine, verdicts = Heartbeat(engine, "me", 30), []
    for second in (1000, 1010, 1020, 1100, 1110, 1120):
        with monkeypatch.context() as patch:
            patch.setattr("bot.app.jobs.heartbeat.monotonic", lambda second=second: second)
            mine.beat()
        verdicts.append(mine.dead_workers())
    assert verdicts == [set(), set(), {"silent"}] * 2


def test_jobs_says_when_it_looks_at_the_wrong_database(app):
    result = app.run("jobs")
    assert result.returncode == 2 and "DATA_DIR" in result.stderr
    assert list(app.folder.iterdir()) == []
