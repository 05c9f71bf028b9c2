"""What follows from each way that a run can end."""

import errno

import pytest

from bot.app.answering.events import Job
from bot.app.answering.services import Outcome
from bot.app.jobs.attempts import Attempts
from bot.app.jobs.database import DatabaseUnavailable, Times
from bot.app.jobs.metrics import Metrics
from bot.app.jobs.workflows import Ticket
from bot.app.settings import load_settings
from bot.github import Gone, RateLimited, Transient

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def run(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", "")  # so that it is put back afterwards
    metrics = Metrics(tmp_path / "metrics")

    def run_ending_in(ending, **history):
        def handle(job):
            if isinstance(ending, Exception):
                raise ending
            return ending

        ticket = Ticket("d-1", "1:1", Job(1, "acme/spotter", 1, 2).to_dict(), 0.0, **history)
        return Attempts(handle, load_settings(values={}), Times(engine), metrics)(ticket)

    run_ending_in.metrics = metrics
    return run_ending_in


def test_the_pause_doubles_until_the_tenth_failure_parks_the_job(run):
    results = [run(Transient("GitHub answered 502"), failures=failures) for failures in range(10)]
    assert [result.then for result in results] == ["retry"] * 9 + ["park"]
    assert all(1 <= result.delay_seconds / (5 * 2**n) <= 1.1 for n, result in enumerate(results[:9]))


def test_a_rate_limit_is_no_failure_but_does_not_go_on_for_ever(run):
    assert run(RateLimited(60), failures=9, waits=99).then == "wait"
    assert run(RateLimited(60), waits=100).then == "park"


def test_what_is_gone_ends_cleanly_and_a_missing_permission_is_parked(run):
    assert run(Gone("deleted")).then == run(Outcome("gone", "locked")).then == "done"
    assert run(Outcome("forbidden", "needs issues=write")).then == "park"


def test_a_withdrawal_is_counted_once_however_many_jobs_report_it(run):
    run(Outcome("unchanged", withdrawals=((7, "located"),)))
    for _ in range(2):
        run(Outcome("updated", withdrawals=((7, "located"), (9, "suspects"))))
    [family] = run.metrics.withdrawals.collect()
    totals = {one.labels["verdict"]: one.value for one in family.samples if one.name.endswith("_total")}
    assert totals == {"located": 1, "suspects": 1}


def test_a_bug_is_stored_without_its_message(run):
    detail = run(KeyError("text from an issue")).detail
    assert detail.startswith("KeyError at ") and "text from" not in detail


@pytest.mark.parametrize("outage", [OSError(errno.ENOSPC, "No space left on device"), DatabaseUnavailable("refused")])
def test_a_storage_outage_is_no_failure_but_does_not_go_on_for_ever(run, outage):
    late = run(outage, failures=9, waits=99)
    assert late.then == "wait" and 300 <= late.delay_seconds <= 330
    assert run(outage, waits=100).then == "park"
