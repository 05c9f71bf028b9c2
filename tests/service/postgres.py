"""A throwaway Postgres cluster on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.service.processes import free_port, wait_until


def find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, programs, *, durable=False):
        self._programs = programs
        self._durable = durable
        self._folder = Path(tempfile.mkdtemp(prefix="inplace-doctor-postgres-"))
        self._port = free_port()
        self._names = (f"doctor_{number}" for number in itertools.count(1))
        self._as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # Postgres refuses to run as root
        self._server = None

    def __enter__(self):
        if self._as_user:
            shutil.chown(self._folder, "nobody")
        options = ["--username=doctor", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run([self._programs / "initdb", *options, "data"], check=True, **self._quietly())
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)

    def _quietly(self):
        return {"cwd": self._folder, "stdout": subprocess.DEVNULL, **self._as_user}

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-c", f"fsync={self._durable}"]
        self._server = subprocess.Popen(
            [self._programs / "postgres", *options], stderr=subprocess.DEVNULL, **self._quietly()
        )
        wait_until(self._answers, "Postgres to start")

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def _url(self, name):
        return f"postgresql://doctor@127.0.0.1:{self._port}/{name}"

    def _answers(self):
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = next(self._names)
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)
