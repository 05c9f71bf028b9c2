import time

import pytest

from bot.app.jobs.sweep import MAX_REDELIVERIES, Sweep
from bot.github import AppCredentials, RateLimited, Transient
from tests.service.processes import free_port, wait_until
from tests.standin import Event
from tests.standin.webhooks import Delivery

INTERVAL = 120
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def sweep(engine, github):
    """Runs one sweep, `after` seconds from now, and returns the events that it asked for."""
    github.app.webhook_url = f"http://127.0.0.1:{free_port()}/webhook"  # nobody listens, so redeliveries fail too
    credentials = AppCredentials(str(github.app.id), github.app.private_key, github.api_url)

    def run(after=0):
        before, asked = len(github.deliveries), []
        Sweep(engine, credentials, INTERVAL, lambda: time.time() + after).run(lambda: asked.append(1))
        wait_until(lambda: len(github.deliveries) == before + len(asked), "the redeliveries")
        return {delivery.event.guid for delivery in github.deliveries[before:]}

    return run


def attempt(github, status, event=None, *, name="issues", age=0):
    event = event or Event(name, {"action": "opened"}, "secret")
    github.deliveries.append(Delivery(event, status, 0.1, False, delivered_at=time.time() - age))
    return event


def test_only_deliveries_that_never_arrived_are_asked_for(sweep, github):
    attempt(github, 503, age=8 * 86400)
    no_reply, refused = attempt(github, 0, age=86400), attempt(github, 401, name="issue_comment")
    for _ in range(120):  # the failures are on the second page
        attempt(github, 200)
    attempt(github, 202, attempt(github, 503))
    attempt(github, 503, name="installation")
    assert sweep() == {no_reply.guid, refused.guid}
    assert github.violations() == []


def test_it_backs_off_and_stops_once_the_delivery_has_arrived(sweep, github):
    event = attempt(github, 503)
    times = [0, INTERVAL - 30, INTERVAL + 30, 3 * INTERVAL - 30, 3 * INTERVAL + 90]
    assert [bool(sweep(after)) for after in times] == [True, False, True, False, True]
    attempt(github, 202, event)
    assert sweep(86400) == set()


@on_sqlite
def test_it_reads_old_pages_once_and_gives_up_with_github(sweep, github, caplog):
    event = attempt(github, 503, age=7200)
    for _ in range(250):
        attempt(github, 200, age=3600)
    sweep()
    github.traffic.clear()
    assert sweep(INTERVAL + 30) == {event.guid}
    assert [each.method for each in github.traffic] == ["GET", "POST"]
    assert sweep(8 * 86400) == set()
    assert "too old" in caplog.text


@on_sqlite
def test_a_long_outage_is_worked_off_in_portions(sweep, github):
    missed = {attempt(github, 0).guid for _ in range(MAX_REDELIVERIES + 5)}
    github.rate_limit("POST", "/attempts$")
    with pytest.raises(RateLimited):
        sweep()
    first, second = sweep(), sweep()
    assert len(first) == MAX_REDELIVERIES and first | second == missed


@on_sqlite
def test_one_fault_does_not_end_a_sweep_but_an_outage_does(sweep, github):
    first, *others = [attempt(github, 0, age=100 - number).guid for number in range(5)]
    github.fail("POST", "/attempts$")
    assert sweep() == set(others)
    github.fail("POST", "/attempts$", times=3)
    with pytest.raises(Transient):
        sweep(INTERVAL + 30)
    assert first in sweep(10 * INTERVAL)
