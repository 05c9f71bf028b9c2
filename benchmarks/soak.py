"""Soaks the App on loopback, and exits 1 if an answer was lost or doubled.

    python benchmarks/soak.py

On SQLite (`serve`) and on Postgres (`serve --no-worker` and two workers): 2,000 deliveries, a tenth of them this
error and a tenth duplicates, with 5% of the API calls failing and ten `kill -9`s. GitHub is the tests' stand-in,
which sends a failed delivery again only when the App's sweep asks for it.
"""

import argparse
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bot.app.jobs.database import connect
from bot.app.jobs.workflows import JobStore
from bot.app.settings import load_settings
from tests.service.postgres import Postgres, find_programs
from tests.service.processes import ROOT, Instance, free_port, wait_until
from tests.standin import StandIn

ERROR_SHARE, DUPLICATE_SHARE, FAULT_SHARE = 0.1, 0.1, 0.05
INSTALLATIONS = 10
# Only waits are shortened; everything else is as shipped.
SETTINGS = {"RETRY_SECONDS": 0.2, "SWEEP_SECONDS": 2, "WORKER_TIMEOUT_SECONDS": 5}


class Fleet:
    """The App's processes. Each one that is killed is started again."""

    def __init__(self, folder, settings, commands):
        self._folder, self._settings, self._commands = folder, settings, commands
        self.started = []
        self.running = [self._start(command) for command in commands]
        self.kills = 0

    def _start(self, command):
        # A separate worker comes back as another machine, so its jobs have to be taken over.
        machine = {"DATA_DIR": f"machine-{len(self.started)}"} if command == ["worker"] else {}
        self.started.append(Instance(self._folder, self._settings | machine, *command))
        return self.started[-1]

    def wait_until_up(self):
        for instance, command in zip(self.running, self._commands, strict=True):
            instance.wait_for("listening" if "--no-worker" in command else "worker started")

    def kill_next(self):
        slot = self.kills % len(self.running)
        self.running[slot].kill()
        self.running[slot] = self._start(self._commands[slot])
        self.kills += 1

    def close(self):
        for instance in self.running:
            instance.kill()

    def logged(self, message):
        return [line for instance in self.started for line in instance.logged(message)]


def plan_traffic(github, count, rng):
    """The events in the order of sending, the issues that report the error, and the others."""
    repos = [github.add_repository(f"lab{n}/spotter", ROOT / "demo" / "project") for n in range(INSTALLATIONS)]
    report = (ROOT / "demo" / "issue.md").read_text()
    errors, duplicates = round(count * ERROR_SHARE), round(count * DUPLICATE_SHARE)
    reports = [rng.choice(repos).open_issue("Training crashes", report) for _ in range(errors)]
    others = [rng.choice(repos).open_issue("A question", "Which GPU?") for _ in range(count - errors - duplicates)]
    originals = [github.event(issue) for issue in reports]
    # All duplicates are of reports, since no other delivery can double anything.
    # Half are redeliveries; half have an id of their own, so that the queue cannot tell.
    copies = [rng.choice(originals) if n % 2 else github.event(rng.choice(reports)) for n in range(duplicates)]
    events = originals + copies + [github.event(issue) for issue in others]
    rng.shuffle(events)
    return events, reports, others


def send(github, fleet, events, options, rng):
    """Sends the events in one stretch per kill. Each kill falls inside its stretch, while the traffic goes on."""
    stretches = max(options.kills, 1)
    for number in range(stretches):
        stretch = events[number::stretches]
        kill_at = int(len(stretch) * rng.uniform(0.5, 0.95)) if options.kills else None
        fleet.wait_until_up()
        with ThreadPoolExecutor(16) as pool:
            for index, event in enumerate(stretch):
                pool.submit(github.deliver, event)
                if index == kill_at:
                    fleet.kill_next()
                time.sleep(1 / options.rate)


def soak(name, database_url, commands, folder, options):
    rng, started = random.Random(options.seed), time.monotonic()
    with StandIn() as github, ExitStack() as stack:
        events, reports, others = plan_traffic(github, options.deliveries, rng)
        port = free_port()
        github.app.webhook_url = f"http://127.0.0.1:{port}/webhook"
        github.fail_at_random(FAULT_SHARE, options.seed)
        settings = {**github.environment(), **SETTINGS, "PORT": port, "DATABASE_URL": database_url}
        fleet = Fleet(folder, settings, commands)
        stack.callback(fleet.close)
        send(github, fleet, events, options, rng)
        store = JobStore(connect(load_settings(values={"DATABASE_URL": database_url}).database_url))

        def never_arrived():
            return {event.guid for event in events} - {each.event.guid for each in list(github.deliveries) if each.ok}

        def settled():
            time.sleep(0.5)
            return not never_arrived() and not any(
                each.jobs for state, each in store.backlog().items() if state != "parked"
            )

        with suppress(TimeoutError):
            wait_until(settled, "the queue to empty", options.patience)
        # A second comment that the App noticed and deleted has still notified everybody.
        deleted = {each.path for each in github.writes if each.method == "DELETE"}
        failures = {
            "lost": sum(not issue.bot_comments for issue in reports),
            "doubled": sum(len(issue.bot_comments) > 1 for issue in reports) + len(deleted),
            "answered wrongly": sum(bool(issue.bot_comments) for issue in others),
            "never arrived": len(never_arrived()),
            "unfinished or parked": sum(each.jobs for each in store.backlog().values()),
        }
        facts = {
            "deliveries": len(events),
            "reports": len(reports),
            "duplicates": len(events) - len(reports) - len(others),
            "kills": fleet.kills,
            "API calls": len(github.traffic),
            "API faults": github.faults_injected,
            "failed deliveries": sum(not each.ok for each in github.deliveries),
            "redeliveries": sum(each.redelivery for each in github.deliveries),
            "jobs taken over": sum(line["jobs"] for line in fleet.logged("took over from dead workers")),
            "seconds": round(time.monotonic() - started),
        }
    for numbers in (facts, failures):
        print(f"{name}: " + ", ".join(f"{value} {label}" for label, value in numbers.items()), flush=True)
    return not any(failures.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=["sqlite", "postgres", "both"], default="both")
    parser.add_argument("--deliveries", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--rate", type=float, default=100, help="deliveries a second")
    parser.add_argument("--patience", type=float, default=300, help="seconds to wait for the queue to empty")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the logs in this new folder")
    options = parser.parse_args()
    if options.database != "sqlite" and not find_programs():
        parser.error("Postgres is not installed; install it, or pass --database sqlite")
    passed = True
    with tempfile.TemporaryDirectory() as temporary:
        for name in ["sqlite", "postgres"] if options.database == "both" else [options.database]:
            folder = (options.keep or Path(temporary)).absolute() / name
            folder.mkdir(parents=True)
            if name == "sqlite":
                passed &= soak(name, f"sqlite:///{folder}/jobs.sqlite", [["serve"]], folder, options)
                continue
            with Postgres(find_programs(), durable=True) as postgres:
                commands = [["worker"], ["worker"], ["serve", "--no-worker"]]
                passed &= soak(name, postgres.new_database(), commands, folder, options)
    print("passed" if passed else "FAILED")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
