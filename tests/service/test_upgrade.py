"""Today's App takes over what release 0.1 wrote. If this fails, mend the code, not the files in `released/`."""

import sqlite3
from contextlib import closing

from bot.app.jobs.database import connect
from bot.app.jobs.workflows import JobStore
from tests.service.conftest import answer_to
from tests.service.processes import wait_until
from tests.service.released import scene


def test_jobs_comments_and_branches_of_the_release_are_taken_over(app, github):
    issues = scene.restore(github)
    comment_ids = {name: [each.id for each in issue.bot_comments] for name, issue in issues.items()}
    branches = {name: dict(issue.repo.branches) for name, issue in issues.items()}
    assert len(branches["halfway"]) == 2 and not issues["halfway"].repo.pulls
    switched_off = answer_to(issues["off"]).body
    with closing(sqlite3.connect(app.folder / "jobs.sqlite")) as connection:
        connection.executescript(scene.JOBS.read_text(encoding="utf-8"))
        # Whatever this machine's clock says, the old worker's heartbeat and the rate limit have run out.
        connection.executescript(
            "UPDATE doctor_times SET at = 0;"
            "UPDATE workflow_status SET delay_until_epoch_ms = 0 WHERE status = 'DELAYED';"
        )
    url = f"sqlite:///{app.folder}/jobs.sqlite"
    store = JobStore(connect(url))
    assert [each.jobs for each in store.backlog().values()] == [1, 1, 1, 1]

    server = app.serve(DATABASE_URL=url, WORKER_TIMEOUT_SECONDS=2, KEEP_DAYS=36500)
    store.retry(store.find(["parked"])[0].ticket)
    again = issues["proposed"].comment("maintainer", "/diagnose fix")
    issues["off"].body += "\nIt still fails."
    for event in (github.event(again), github.event(issues["off"], "edited")):
        assert github.deliver(event).status_code == 202
    wait_until(lambda: not any(each.jobs for each in store.backlog().values()), "every job to finish")

    assert server.metric("takeovers_total") == 1
    assert again.reactions and answer_to(issues["off"]).body == switched_off
    for name, issue in issues.items():
        answer = answer_to(issue)
        assert "y = y + x" in answer.body and comment_ids[name] in ([], [answer.id])
        assert issue.repo.branches == branches[name]
    for name in ("proposed", "halfway"):
        [opened] = issues[name].repo.pulls
        assert f"request #{opened.number} has the fix" in answer_to(issues[name]).body
