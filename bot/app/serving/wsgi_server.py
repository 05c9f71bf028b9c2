"""Runs a Flask app under gunicorn in a child process that never outlives its parent."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import socket
import threading
from multiprocessing.process import BaseProcess

from flask import Flask
from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]
from gunicorn.glogging import Logger  # type: ignore[import-untyped]

THREADS = 8
GRACE_SECONDS = 10


def start_web(app: Flask, listener: socket.socket, processes: int) -> BaseProcess:
    """Forks, so call it before starting a thread and with no database connection open."""
    server = _Gunicorn(app, listener, processes)
    process = multiprocessing.get_context("fork").Process(target=server.run_until_orphaned, name="web")
    process.start()
    listener.close()
    return process


class _JsonLogger(Logger):  # type: ignore[misc]
    def setup(self, cfg: object) -> None:
        self.loglevel = logging.WARNING
        self.error_log.setLevel(logging.WARNING)
        self.error_log.propagate = True


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, listener: socket.socket, processes: int) -> None:
        self._app = app
        self._listener = listener
        self._processes = processes
        super().__init__()

    def load_config(self) -> None:
        options = {
            "workers": self._processes,
            "worker_class": "gthread",
            "threads": THREADS,
            "graceful_timeout": GRACE_SECONDS,
            "logger_class": _JsonLogger,
            "control_socket_disable": True,
        }
        for name, value in options.items():
            if name in self.cfg.settings:  # older releases have no control socket
                self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._app

    def run_until_orphaned(self) -> None:
        self.cfg.set("bind", f"fd://{self._listener.detach()}")
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        self.run()


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
