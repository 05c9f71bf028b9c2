"""Has a release of the App work until it is killed mid-job, and keeps what it wrote.

git worktree add ../released b7ba0a2
python -m tests.service.released.record ../released
"""

import itertools
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.service.conftest import Deployment
from tests.service.processes import wait_until
from tests.service.released import scene
from tests.standin import StandIn


def work(app, server, issues):
    github, comment_ids = app.github, itertools.count(100)

    def send(name, command=None):
        subject = issues[name]
        if command:
            subject = subject.comment("maintainer", command)
            subject.id = next(comment_ids)
        assert github.deliver(github.event(subject)).status_code == 202

    finished = [("proposed", "/diagnose fix"), ("off", None), ("off", "/diagnose off"), ("halfway", None)]
    for count, (name, command) in enumerate(finished, 1):
        send(name, command)
        server.wait_for("job done", count)
        issues[name].bot_comments[0].id = next(comment_ids)
    github.fail("GET", "/parked/net/issues/1$")
    send("parked")
    server.wait_for("job parked")
    github.rate_limit("GET", "/delayed/net/issues/1$", wait=600)
    send("delayed")
    server.wait_for("job waits")
    branch_is_pushed, _ = app.hold("POST", "/pulls$")
    send("halfway", "/diagnose fix")
    assert branch_is_pushed.wait(60)
    send("queued")
    wait_until(lambda: server.metric("queue_jobs") == 4, "a job in each state")


def record(checkout):
    with StandIn() as github, tempfile.TemporaryDirectory() as folder:
        issues = scene.open_issues(github)
        with closing(Deployment(github, Path(folder))) as app:
            server = app.serve(PYTHONPATH=checkout, JOB_CONCURRENCY=1, JOB_ATTEMPTS=1)
            work(app, server, issues)
            server.kill()
            scene.save(github, issues)
            with closing(sqlite3.connect(Path(folder, "data", "jobs.sqlite"))) as connection:
                dump = "\n".join(connection.iterdump())
    scene.JOBS.write_text(dump.replace(f"{socket.gethostname()}-", "released-") + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "bot", "app").is_dir():
        sys.exit(__doc__)
    record(Path(sys.argv[1]).absolute())
