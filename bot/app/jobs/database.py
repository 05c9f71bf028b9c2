"""The connection to SQLite or Postgres, and the two small tables that the service keeps beside the jobs."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bot.app.logs import redact

# GitHub gives up on a delivery after ten seconds; a request may wait for a connection, then for the database.
WEBHOOK_PATIENCE_SECONDS = 3
_SCHEMA_LOCK = 0x696E706C  # any constant: it names our advisory lock in Postgres

_metadata = sa.MetaData()
_times = sa.Table(
    "doctor_times",
    _metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
)
missed_deliveries = sa.Table(
    "doctor_missed_deliveries",
    _metadata,
    sa.Column("guid", sa.Text, primary_key=True),
    sa.Column("attempt_id", sa.BigInteger, nullable=False),
    sa.Column("failed_at", sa.Double, nullable=False),
    sa.Column("times_asked", sa.Integer, nullable=False),
    sa.Column("ask_at", sa.Double, nullable=False),
)


class DatabaseUnavailable(Exception):
    """Its message names the cause and holds no password."""


@contextmanager
def reporting_outage() -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        raise DatabaseUnavailable(redact(cause)) from None


def connect(url: str, *, patience_seconds: int = 30, connections: int = 8, flush: bool = True) -> sa.Engine:
    """An engine on which no wait is longer than `patience_seconds`. It connects on first use.

    With `flush`, a commit to SQLite survives a power cut, and holds the one write lock until the disk has it.
    """
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseUnavailable("DATABASE_URL is malformed; percent-encode signs in its password") from None
    pool = {"pool_size": connections, "max_overflow": 0, "pool_timeout": patience_seconds}
    if address.get_backend_name() == "sqlite":
        engine = sa.create_engine(address, connect_args={"timeout": patience_seconds}, **pool)
        sa.event.listen(engine, "connect", lambda connection, _record: _prepare_sqlite(connection, flush))
        return engine
    milliseconds = patience_seconds * 1000
    limits = {
        "connect_timeout": min(patience_seconds, 10),
        "tcp_user_timeout": milliseconds,
        "keepalives_idle": patience_seconds,
        "keepalives_interval": 1,
        "application_name": "inplace-doctor",
    }
    engine = sa.create_engine(address, connect_args=limits, pool_pre_ping=True, **pool)

    @sa.event.listens_for(engine, "connect")
    def limit_waits(connection: sa.engine.interfaces.DBAPIConnection, _record: object) -> None:
        with closing(connection.cursor()) as cursor:
            cursor.execute(f"SET statement_timeout = {milliseconds}")
            # A worker that freezes inside a transaction must not keep its locks.
            cursor.execute("SET idle_in_transaction_session_timeout = 60000")
        connection.commit()

    return engine


def _prepare_sqlite(connection: sqlite3.Connection, flush: bool) -> None:
    connection.isolation_level = "IMMEDIATE"  # what DBOS sets on the engines that it makes itself
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute(f"PRAGMA synchronous={'FULL' if flush else 'NORMAL'}")


def is_missing_file(engine: sa.Engine) -> bool:
    """Ask before connecting, which would create it."""
    return engine.dialect.name == "sqlite" and not os.path.exists(engine.url.database or "")


def can_write(engine: sa.Engine) -> bool:
    if engine.dialect.name == "sqlite":
        path = Path(engine.url.database or "").absolute()
        return os.access(next(each for each in (path, *path.parents) if os.path.exists(each)), os.W_OK)
    query = (
        "SELECT has_database_privilege(current_database(), 'CREATE') AND has_schema_privilege(current_schema, 'CREATE')"
        " AND current_setting('transaction_read_only') = 'off'"
    )
    with reporting_outage(), engine.connect() as connection:
        return bool(connection.scalar(sa.text(query)))


def create_tables(engine: sa.Engine) -> None:
    """Safe to run from several processes at once."""
    if engine.dialect.name == "sqlite":
        _switch_to_wal(Path(engine.url.database or ""))
    with engine.begin() as connection:
        if engine.dialect.name != "sqlite":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
        for table in _metadata.sorted_tables:
            connection.execute(sa.schema.CreateTable(table, if_not_exists=True))


def _switch_to_wal(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # This statement ignores the busy time-out, so two processes that start together have to take turns.
    for tries_left in reversed(range(50)):
        try:
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.1)


def insert_into(engine: sa.Engine, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes ON CONFLICT."""
    return sqlite.insert(table) if engine.dialect.name == "sqlite" else postgresql.insert(table)


class Times:
    """Named points in time that all processes share: heartbeats, rate-limit pauses, whose turn a chore is."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def _now(self) -> sa.ColumnElement[float]:
        # The database's clock, since those of two machines may disagree. SQLite means one machine.
        if self._engine.dialect.name == "sqlite":
            return sa.literal(time.time(), sa.Double)
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)

    def _write(self, name: str, at: sa.ColumnElement[float], only_if: sa.ColumnElement[bool] | None = None) -> bool:
        insert = insert_into(self._engine, _times).values(name=name, at=at)
        upsert = insert.on_conflict_do_update(index_elements=["name"], set_={"at": at}, where=only_if)
        with self._engine.begin() as connection:
            return connection.execute(upsert.returning(_times.c.name)).first() is not None

    def _read(self, value: sa.ColumnElement[float], name: str) -> float | None:
        with self._engine.connect() as connection:
            return connection.scalar(sa.select(value).where(_times.c.name == name))

    def get(self, name: str) -> float | None:
        return self._read(_times.c.at, name)

    def put(self, name: str, at: float) -> None:
        self._write(name, sa.literal(at, sa.Double))

    def extend(self, name: str, seconds: float) -> None:
        """Make `name` last at least this much longer."""
        until = self._now() + seconds
        self._write(name, until, only_if=_times.c.at < until)

    def claim(self, name: str, seconds: float) -> bool:
        """True for exactly one caller in each period of `seconds`."""
        return self._write(name, self._now() + seconds, only_if=_times.c.at <= self._now())

    def remaining(self, name: str) -> float:
        return max(0.0, self._read(_times.c.at - self._now(), name) or 0.0)

    def running(self, prefix: str) -> set[str]:
        """What follows `prefix` in the names that have not run out."""
        query = sa.select(_times.c.name).where(_times.c.name.startswith(prefix), _times.c.at > self._now())
        with self._engine.connect() as connection:
            return {name.removeprefix(prefix) for name in connection.scalars(query)}

    def drop(self, name: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.delete(_times).where(_times.c.name == name))

    def drop_older_than(self, seconds: float) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.delete(_times).where(_times.c.at < self._now() - seconds))
