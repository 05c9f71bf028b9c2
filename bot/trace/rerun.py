"""Runs the user's command under the tracer and the recorder, with its output in a log and its files left alone."""

from __future__ import annotations

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot.trace import agent, inside, supervisor
from bot.trace.inside.sources import MAIN_RUNNER
from bot.trace.record import Event, Record, parse_event

_PACKAGE = "_inplace_doctor"
_SITECUSTOMIZE = f"import os\nfrom {_PACKAGE}.start import start\nstart(os.path.dirname(__file__))\n"
_POLL_SECONDS = 0.05
# Once one process has halted: how long the others get, and how long those get that the comparison needs.
_OTHERS_SECONDS = 3
_NEEDED_SECONDS = 120


class CannotStart(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Setup:
    """How one run differs from the others."""

    files: Mapping[str, bytes] = field(default_factory=dict)  # patched contents, by path in the working folder
    copies: bool = False  # autograd keeps copies of what it saves
    goals: Mapping[str, int] = field(default_factory=dict)  # as `Record.failures`: where the steps are counted from
    first_failure: int = sys.maxsize  # the backward pass from which all is recorded
    seconds: float | None = None
    retains: bool = False  # no backward pass frees its graph


class _Events:
    """Reads the processes' records as they grow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}
        self.processes: dict[str, list[Event]] = {}
        self.halted: dict[str, str] = {}  # the processes that wait to be ended, and why

    def read(self) -> None:
        for path in sorted(self._folder.glob("*.events")):
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                # In one read: readlines() gives a line that is finished meanwhile as two.
                lines = [line for line in file.read().splitlines(keepends=True) if line.endswith(b"\n")]
            self._offsets[path] = self._offsets.get(path, 0) + sum(map(len, lines))
            events = list(map(parse_event, lines))
            self.processes.setdefault(path.stem, []).extend(events)
            for event in events:
                if event.kind in ("failed", "stopped"):
                    self.halted[path.stem] = event.kind

    @property
    def steps(self) -> int:
        return max((events[-1].steps for events in self.processes.values() if events), default=0)


@dataclass
class Rerunner:
    command: Sequence[str]
    root: Path
    folder: Path  # for the logs, and all else that the runs need
    steps: int
    mechanism: str = "auto"
    runs: int = 0

    def run(self, setup: Setup, on_step: Callable[[int], None] = lambda steps: None) -> Record:
        self.runs += 1
        folder, log = self.folder / f"run-{self.runs}", self.folder / f"run-{self.runs}.log"
        self._prepare(folder, setup)
        events, started = _Events(folder), time.monotonic()
        try:
            timed_out = self._supervise(folder, log, events, setup, on_step)
            events.read()
            outcome = self._outcome(folder)
            return Record(
                log,
                outcome.status,
                time.monotonic() - started,
                events.processes,
                tuple(_without_our_frames(fault, folder) for fault in outcome.faults),
                outcome.traced,
                _exception(folder, log),
                frozenset(path for n, path in enumerate(setup.files) if (folder / f"patched-{n}.py.loaded").exists()),
                (folder / "no-hooks").exists(),
                timed_out,
            )
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _prepare(self, folder: Path, setup: Setup) -> None:
        package, seeds = folder / "site" / _PACKAGE, self.folder / "seeds"
        package.mkdir(parents=True)
        seeds.mkdir(exist_ok=True)
        for module in Path(inside.__file__).parent.glob("*.py"):
            shutil.copyfile(module, package / module.name)
        (package.parent / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        sources = {}
        for number, (path, content) in enumerate(setup.files.items()):
            copy = folder / f"patched-{number}.py"
            copy.write_bytes(content)
            sources[os.path.realpath(self.root / path)] = str(copy)
        plan = {
            "sources": sources,
            "copies": setup.copies,
            "retains": setup.retains,
            "seeds": str(seeds),
            "steps": self.steps,
            "goals": dict(setup.goals),
            "first_failure": setup.first_failure,
        }
        (folder / "plan.json").write_text(json.dumps(plan))
        (folder / "running").touch()

    def _supervise(
        self, folder: Path, log: Path, events: _Events, setup: Setup, on_step: Callable[[int], None]
    ) -> bool:
        """Returns whether the time ran out."""
        hash_seed = os.environ.get("PYTHONHASHSEED", "")
        settings = {"PYTHONHASHSEED": hash_seed if hash_seed.isdigit() else "0", "PYTHONDONTWRITEBYTECODE": "1"}
        lifeline, ours = os.pipe()
        with open(lifeline, "rb"), open(ours, "wb"), log.open("wb") as output:
            arguments = [str(folder), str(lifeline), self.mechanism, *self.command]
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", supervisor.__name__, *arguments],
                cwd=self.root,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lifeline],
                start_new_session=True,
            )
            try:
                return _watch(process, events, setup, on_step)
            finally:
                _end(process, folder)

    def _outcome(self, folder: Path) -> agent.Run:
        if not (folder / "outcome").exists():  # the command did not end when it was asked to
            return agent.Run(-signal.SIGKILL, [], True)
        outcome: agent.Run | OSError = pickle.loads((folder / "outcome").read_bytes())
        if isinstance(outcome, OSError):
            raise CannotStart(*agent.start_failure(self.command, outcome))
        return outcome


def _watch(process: subprocess.Popen[bytes], events: _Events, setup: Setup, on_step: Callable[[int], None]) -> bool:
    started, first_halt = time.monotonic(), None
    while process.poll() is None:
        time.sleep(_POLL_SECONDS)
        events.read()
        on_step(events.steps)
        now = time.monotonic()
        if events.halted:
            first_halt = first_halt or now
            needed = set() if "failed" in events.halted.values() else setup.goals.keys() - events.halted.keys()
            is_complete = not needed and events.halted.keys() == events.processes.keys()
            if is_complete or now - first_halt > (_NEEDED_SECONDS if needed else _OTHERS_SECONDS):
                break
        elif setup.seconds is not None and now - started > setup.seconds:
            return True
    return False


def _end(process: subprocess.Popen[bytes], folder: Path) -> None:
    """Ends the run's own process group. A launcher such as torchrun is given time to end its workers."""
    try:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            (folder / "running").unlink(missing_ok=True)
            process.wait(supervisor.GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _exception(folder: Path, log: Path) -> str | None:
    if (folder / "exceptions").exists():
        return str(json.loads((folder / "exceptions").read_bytes().splitlines()[0]))
    return next(reversed(last_lines(log, 1)), None)


def last_lines(log: Path, count: int) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 400 * count, 0))
        return [line for line in file.read().decode(errors="replace").splitlines() if line.strip()][-count:]


def _without_our_frames(fault: agent.Fault, folder: Path) -> agent.Fault:
    def cleaned(stack: agent.Stack) -> agent.Stack:
        start = next((index for index, frame in enumerate(stack) if frame[2] == MAIN_RUNNER), 0)
        return tuple(frame for frame in stack[start:] if not Path(frame[0]).is_relative_to(folder))

    saved = fault.saved and fault.saved._replace(stack=cleaned(fault.saved.stack))
    writes = tuple(write._replace(stack=cleaned(write.stack)) for write in fault.writes)
    marks = tuple((verb, site._replace(stack=cleaned(site.stack))) for verb, site in fault.marks)
    return fault._replace(backward=cleaned(fault.backward), saved=saved, writes=writes, marks=marks)
