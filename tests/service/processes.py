"""Real `inplace-doctor` processes on loopback, for the tests and the benchmarks."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "bot.cli"]
_log_numbers = itertools.count(1)


def environment(settings):
    """Nothing of the developer's own settings, and no way to reach the real GitHub."""
    inherited = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH") if name in os.environ}
    merged = {**inherited, "PYTHONPATH": ROOT, "GITHUB_API_URL": f"http://127.0.0.1:{free_port()}", **settings}
    return {name: str(value) for name, value in merged.items() if value is not None}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return result


def run_command(folder, settings, *arguments):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=folder,
        env=environment(settings),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


class Instance:
    """A long-running command, with its output in a file in `folder`."""

    def __init__(self, folder, settings, *arguments):
        self.log_path = folder / f"{arguments[0]}-{next(_log_numbers)}.log"
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *arguments],
                cwd=folder,
                env=environment(settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log_path.read_text()

    def logged(self, message):
        complete = self.output.split("\n")[:-1]
        lines = [json.loads(line) for line in complete if line.startswith("{")]
        return [line for line in lines if line["message"] == message]

    def wait_for(self, message, count=1):
        def reached():
            ended = self.process.poll() is not None
            lines = self.logged(message)
            if ended and len(lines) < count:
                raise RuntimeError(f"it ended before logging {message!r}:\n{self.output}")
            return lines[count - 1 :]

        return wait_until(reached, f"{message!r} in {self.log_path}")[0]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.wait_for('listening')['port']}"

    def metric(self, name, **labels):
        families = text_string_to_metric_families(requests.get(f"{self.url}/metrics", timeout=10).text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"inplace_doctor_{name}" and labels.items() <= sample.labels.items()
        )

    def kill(self):
        """`kill -9` for the process and its web processes."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
