"""One running instance: the web processes, the worker or both, from start-up to the drain."""

from __future__ import annotations

import logging
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from bot.app.answering.sandbox import SandboxUnavailable
from bot.app.jobs.database import WEBHOOK_PATIENCE_SECONDS, DatabaseUnavailable, connect
from bot.app.jobs.heartbeat import claim_instance
from bot.app.jobs.metrics import Metrics
from bot.app.jobs.worker import Worker
from bot.app.jobs.workflows import migrate
from bot.app.logs import configure_logging
from bot.app.serving import wsgi_server
from bot.app.serving.listener import listen
from bot.app.serving.web import create_app
from bot.app.settings import Settings, SettingsError

log = logging.getLogger("bot.app.server")


def run(settings: Settings, *, port: int | None, webhooks: bool, jobs: bool) -> NoReturn:
    """Runs until SIGTERM or Ctrl-C. Raises `SettingsError` if it cannot start."""
    configure_logging(settings.log_level)
    try:
        instance = claim_instance(settings.data_dir)
    except OSError as error:
        raise SettingsError([f"DATA_DIR {settings.data_dir} cannot be written to: {error.strerror}."]) from None
    _migrate(settings)
    metrics = Metrics(instance.folder / "metrics")
    web = None if port is None else _start_web(settings, port, webhooks, metrics)

    signals = _catch_first_signal()
    failed = threading.Event()
    worker = None
    if jobs:
        _keep_temporary_files_in(instance.folder / "tmp")
        worker = Worker(settings, instance.id, metrics)
        _start_worker(worker, failed)
    while not signals and not failed.wait(0.1):
        if web and not web.is_alive() and not signals:
            log.error("the web server ended", extra={"status": web.exitcode})
            failed.set()

    log.info("draining")
    deadline = time.monotonic() + wsgi_server.GRACE_SECONDS + 2
    if web:
        web.terminate()
    if worker:
        worker.stop()
    if web:
        web.join(max(0.0, deadline - time.monotonic()))
    log.info("stopped")
    os._exit(int(failed.is_set()))  # without waiting for the threads of jobs that outlasted the drain


def _catch_first_signal() -> list[int]:
    caught: list[int] = []

    def catch(number: int, _frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once, which loses nothing either

    signal.signal(signal.SIGTERM, catch)
    signal.signal(signal.SIGINT, catch)
    return caught


def _migrate(settings: Settings) -> None:
    try:
        engine = connect(settings.database_url)
        migrate(engine)
    except DatabaseUnavailable as outage:
        raise SettingsError([f"The database cannot be used: {outage}. Start it, or mend DATABASE_URL."]) from None
    engine.dispose()


def _start_web(settings: Settings, port: int, webhooks: bool, metrics: Metrics) -> BaseProcess:
    try:
        listener = listen(settings.host, port)
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise SettingsError([f"Cannot listen on {settings.host}:{port}: {reason}. Set HOST or PORT."]) from None
    port = listener.getsockname()[1]
    engine = connect(settings.database_url, patience_seconds=WEBHOOK_PATIENCE_SECONDS, connections=wsgi_server.THREADS)
    app = create_app(engine, metrics, settings.webhook_secret if webhooks else None)
    web = wsgi_server.start_web(app, listener, settings.web_processes if webhooks else 1)
    log.info("listening", extra={"host": settings.host, "port": port, "database": engine.dialect.name})
    return web


def _start_worker(worker: Worker, failed: threading.Event) -> None:
    try:
        worker.start()
    except (DatabaseUnavailable, SandboxUnavailable) as error:
        log.error("the worker could not start", extra={"reason": error})
        failed.set()
    except Exception:
        log.exception("the worker could not start")
        failed.set()


def _keep_temporary_files_in(folder: Path) -> None:
    """Downloaded source that a killed worker leaves behind is then gone with the next start."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    tempfile.tempdir = str(folder)
