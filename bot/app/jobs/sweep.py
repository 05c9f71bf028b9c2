"""GitHub never retries a webhook by itself. The sweep finds the deliveries that failed, and asks for them again."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

import sqlalchemy as sa

from bot.app.jobs.database import Times, insert_into, missed_deliveries
from bot.app.logs import about_delivery
from bot.github import DEFAULT_API_URL, AppCredentials, Gone, Rejected, Transient, admin

MAX_REDELIVERIES = 150  # a write costs 5 of the 900 points that GitHub allows a minute
_MOST_FAULTS_IN_A_ROW = 3
_EVENTS = ("issues", "issue_comment")
_DAY = 24 * 3600
_OVERLAP_SECONDS = 600  # an attempt may show up in the list late, and clocks differ
_LONGEST_PAUSE_SECONDS = 3600
_READ_UP_TO = "sweep:read-up-to"

log = logging.getLogger("bot.app.sweep")


class Sweep:
    """Reads only the recent end of GitHub's list and remembers the failures, so a sweep's cost follows new traffic."""

    def __init__(
        self, engine: sa.Engine, credentials: AppCredentials, interval: float, clock: Callable[[], float] = time.time
    ) -> None:
        self._engine = engine
        self._credentials = credentials
        self._interval = interval
        self._clock = clock
        on_github_com = credentials.api_url == DEFAULT_API_URL or credentials.api_url.endswith(".ghe.com")
        self._window = (3 if on_github_com else 7) * _DAY  # for how long a delivery can be sent again

    def run(self, on_asked: Callable[[], object] = lambda: None) -> None:
        self._note_failures()
        missed = missed_deliveries.c
        due = sa.select(missed_deliveries).where(missed.ask_at <= self._clock())
        with self._engine.connect() as connection:
            rows = connection.execute(due.order_by(missed.times_asked, missed.failed_at).limit(MAX_REDELIVERIES)).all()
        faults_in_a_row = 0
        for row in rows:
            with about_delivery(row.guid):
                try:
                    admin.redeliver(self._credentials, row.attempt_id)
                except (Gone, Rejected, Transient) as error:  # it may be this delivery alone, so the others go on
                    faults_in_a_row += isinstance(error, Transient)
                    if faults_in_a_row == _MOST_FAULTS_IN_A_ROW:
                        raise
                    log.warning("redelivery refused", extra={"reason": error})
                else:
                    faults_in_a_row = 0
                    on_asked()
                    log.info("redelivery requested", extra={"times_asked": row.times_asked + 1})
            self._postpone(row.guid, row.times_asked)

    def _note_failures(self) -> None:
        times, now = Times(self._engine), self._clock()
        since = max(now - self._window, (times.get(_READ_UP_TO) or 0) - _OVERLAP_SECONDS)
        arrived: set[str] = set()
        failed: dict[str, admin.DeliveryAttempt] = {}
        for attempt in admin.delivery_attempts(self._credentials, since):
            if attempt.succeeded:
                arrived.add(attempt.guid)
            elif attempt.event in _EVENTS:
                failed[attempt.guid] = attempt  # the list runs backwards, so the first attempt stays
        missed = missed_deliveries.c
        with self._engine.begin() as connection:
            known = set(connection.scalars(sa.select(missed.guid)))
            for guid in known & arrived:
                connection.execute(sa.delete(missed_deliveries).where(missed.guid == guid))
            for guid in failed.keys() - arrived - known:
                row = {"guid": guid, "attempt_id": failed[guid].id, "failed_at": failed[guid].delivered_at}
                insert = insert_into(self._engine, missed_deliveries).values(**row, times_asked=0, ask_at=now)
                connection.execute(insert.on_conflict_do_nothing())
            expired = sa.delete(missed_deliveries).where(missed.failed_at < now - self._window)
            for guid in connection.scalars(expired.returning(missed.guid)).all():
                log.error("a delivery never arrived and is too old to be sent again", extra={"delivery": guid})
        times.put(_READ_UP_TO, now)

    def _postpone(self, guid: str, times_asked: int) -> None:
        pause = min(self._interval * 2 ** min(times_asked, 20), _LONGEST_PAUSE_SECONDS)
        update = sa.update(missed_deliveries).where(missed_deliveries.c.guid == guid)
        with self._engine.begin() as connection:
            connection.execute(update.values(times_asked=times_asked + 1, ask_at=self._clock() + pause))
