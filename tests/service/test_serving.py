"""Real processes, reached through real HTTP."""

import json
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from tests.service.conftest import answer_to
from tests.service.processes import ROOT, free_port, wait_until


def test_a_webhook_gets_one_answer_and_leaves_no_secret_behind(app, github, database_url):
    app.repo.private = True  # its archive's address then carries a token
    server = app.serve(DATABASE_URL=database_url, WEB_PROCESSES=2, LOG_LEVEL="debug", PUBLIC_URL="https://doc.example")
    event = github.event(issue := app.open_issue())
    with ThreadPoolExecutor(8) as pool:
        statuses = [delivery.status_code for delivery in pool.map(github.deliver, [event] * 16)]
    assert sorted(statuses) == [200] * 15 + [202]
    assert github.deliver(github.event(app.repo.open_issue("A question", "How do I install it?"))).status_code == 200

    assert server.wait_for("job done")["delivery"] == event.guid
    assert len(issue.bot_comments) == 1
    assert [server.metric("webhooks_total", result=each) for each in ("queued", "duplicate", "ignored")] == [1, 15, 1]
    assert server.metric("reports_total") == 1
    assert server.metric("verdicts_total") == server.metric("job_latency_seconds_count") == 1
    assert requests.get(f"{server.url}/healthz").json() == {"status": "ok", "workers": 1}
    assert requests.get(f"{server.url}/trace.py").content == (ROOT / "bot/trace/agent.py").read_bytes()

    elsewhere = github.add_repository("acme/other", {"readme.py": "print('no model here')\n"})
    assert "https://doc.example/trace.py" in answer_to(app.report(elsewhere)[0]).body
    server.process.terminate()
    assert server.process.wait(30) == 0

    assert all(json.loads(line)["level"] in ("debug", "info") for line in server.output.splitlines())
    kept = b"".join(path.read_bytes() for path in app.folder.rglob("*") if path.is_file())
    key_line = github.app.private_key.splitlines()[2]
    for secret in (*github.tokens, *github.links, github.app.webhook_secret, key_line, "nn.Module", issue.title):
        assert secret.encode() not in kept


def test_acknowledged_jobs_survive_kill_9(app, github, database_url):
    # The long time-out shows that a restart needs no take-over.
    settings = {"DATABASE_URL": database_url, "PORT": free_port(), "WORKER_TIMEOUT_SECONDS": 600, "JOB_CONCURRENCY": 1}
    server = app.serve(**settings)
    posting, go_on = app.hold("POST", "/comments$")
    running, _ = app.report()
    assert posting.wait(60)
    waiting, _ = app.report()
    assert server.metric("queue_jobs", state="running") == server.metric("queue_jobs", state="queued") == 1

    server.process.kill()  # this process alone: its web processes have to free the port by themselves
    go_on.set()  # the comment is posted, and nobody hears of it
    answer_to(running)
    app.serve(**settings).wait_for("job done", count=2)
    assert len(running.bot_comments) == len(waiting.bot_comments) == 1


def test_sigterm_finishes_the_running_job_and_starts_no_other(app):
    server = app.serve(JOB_CONCURRENCY=1)
    downloading, go_on = app.hold("GET", "/tarball/")
    running, _ = app.report()
    assert downloading.wait(60)
    waiting, event = app.report()
    os.killpg(server.process.pid, signal.SIGTERM)
    server.wait_for("draining")
    time.sleep(0.3)
    go_on.set()
    assert server.process.wait(30) == 0
    assert (len(running.bot_comments), len(waiting.bot_comments)) == (1, 0)
    [left] = app.run("jobs", "--json").stdout.splitlines()
    assert json.loads(left).items() >= {"delivery": event.guid, "state": "queued", "issue": "acme/spotter#2"}.items()


def test_a_dead_workers_job_is_taken_over_and_a_slow_ones_is_not(app, github, postgres):
    app.settings |= {"DATABASE_URL": postgres.new_database(), "WORKER_TIMEOUT_SECONDS": 3}
    first = app.start("worker", DATA_DIR="machine-1")
    web = app.serve("--no-worker", PRIVATE_KEY=None, APP_ID=None)
    downloading, _ = app.hold("GET", "/tarball/")
    issue, _ = app.report()
    assert downloading.wait(60)
    second = app.start("worker", "--port", "0", DATA_DIR="machine-2", WEBHOOK_SECRET=None)
    second.wait_for("worker started")
    assert github.deliver(github.event(issue, "edited")).status_code == 202  # waits behind the first job
    time.sleep(3.5)
    assert (web.metric("workers"), issue.bot_comments) == (2, [])

    first.kill()
    second.wait_for("job done", count=2)
    assert len(issue.bot_comments) == second.metric("takeovers_total") == 1
    assert requests.post(f"{second.url}/webhook").status_code == 404


def test_with_the_database_down_a_webhook_fails_and_the_sweep_brings_it_back(app, github, postgres):
    server = app.serve(DATABASE_URL=postgres.new_database(), SWEEP_SECONDS=0.5)
    server.wait_for("worker started")
    issue = app.open_issue()
    postgres.stop()
    try:
        assert github.deliver(github.event(issue)).status_code == 503  # 0 after a time-out
        assert requests.get(f"{server.url}/healthz").status_code == 503
        assert "inplace_doctor_database_up 0.0" in requests.get(f"{server.url}/metrics").text
    finally:
        postgres.start()
    answer_to(issue)
    assert server.metric("redeliveries_total") >= 1


def test_a_rate_limit_holds_neither_the_worker_nor_other_installations(app, github):
    server = app.serve(JOB_CONCURRENCY=1)
    github.rate_limit("GET", "/issues/1$", status=429, wait=600)
    limited, _ = app.report()
    assert server.wait_for("job waits")["delay"] >= 600
    calls = len(github.traffic)
    sibling, _ = app.report()
    server.wait_for("job waits", count=2)
    assert len(github.traffic) == calls

    github.rate_limit("POST", "/comments$", status=403, wait=1)
    answer_to(app.report(github.add_repository("other/spotter", ROOT / "demo" / "project"))[0])
    assert limited.bot_comments == sibling.bot_comments == []
    assert server.metric("queue_jobs", state="delayed") == 2
    assert server.metric("github_errors_total", kind="rate_limited") == 2


def test_a_flood_from_one_installation_leaves_a_slot_for_another(app, github):
    server = app.serve()
    over = threading.Event()
    github.before("GET", "^/repos/acme/.*/tarball/", over.wait, times=12)
    try:
        for _ in range(12):
            app.report()
        wait_until(lambda: server.metric("queue_jobs", state="running") >= 3, "the flood to run")
        answer_to(app.report(github.add_repository("other/spotter", ROOT / "demo" / "project"))[0])
        assert server.metric("queue_jobs", state="queued") == 9
    finally:
        over.set()


def test_a_job_that_keeps_failing_is_parked_and_can_be_retried(app, github, database_url):
    app.settings["DATABASE_URL"] = database_url
    server = app.serve(JOB_ATTEMPTS=2)
    github.fail("GET", "/issues/1$", times=3)
    issue, event = app.report()
    wait_until(lambda: server.metric("queue_jobs", state="parked"), "the job to be parked")
    [line] = [line for line in app.run("jobs").stdout.splitlines() if event.guid in line]
    assert "parked" in line and "GitHub answered 502" in line
    assert issue.bot_comments == []

    assert app.run("jobs", "--retry", event.guid).returncode == 0
    answer_to(issue)  # on its second attempt, so the count began again
    assert server.metric("queue_jobs", state="parked") == 0


def test_serve_names_everything_that_is_missing(app):
    result = app.run("serve", APP_ID=None, PRIVATE_KEY=None, WEBHOOK_SECRET="")
    assert result.returncode == 2
    assert all(name in result.stderr for name in ("APP_ID", "PRIVATE_KEY_PATH", "WEBHOOK_SECRET"))


def test_serve_names_a_database_that_is_down_without_its_password(app):
    result = app.run("serve", DATABASE_URL=f"postgres://doctor:hunter2@127.0.0.1:{free_port()}/doctor")
    assert result.returncode == 2
    assert "DATABASE_URL" in result.stderr and "hunter2" not in result.stderr and "Traceback" not in result.stderr


def test_serve_names_a_busy_port(app):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = app.run("serve", PORT=taken.getsockname()[1])
    assert result.returncode == 2
    assert "Cannot listen on 127.0.0.1" in result.stderr
