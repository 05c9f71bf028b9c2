"""Soaks the App on loopback, and exits 1 if a comment, a branch or a pull request was lost or doubled.

    python benchmarks/soak.py

On SQLite (`serve`) and on Postgres (`serve --no-worker` and two workers): 2,000 deliveries, a tenth of them this
error and a tenth duplicates, with `/diagnose fix` on a quarter of the reports. 5% of the API calls fail, and there are
ten `kill -9`s and four outages: DATA_DIR fills, or, every other time on Postgres, the database stops. GitHub is the
tests' stand-in, which sends a failed delivery again only when the App's sweep asks for it.
"""

import argparse
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bot.app.jobs.database import connect
from bot.app.jobs.workflows import JobStore
from bot.app.settings import load_settings
from tests.service.postgres import Postgres, find_programs
from tests.service.processes import ROOT, Instance, free_port, wait_until
from tests.service.small_disk import CannotMount, SmallDisk
from tests.standin import StandIn

ERROR_SHARE, DUPLICATE_SHARE, FAULT_SHARE = 0.1, 0.1, 0.05
FIX_SHARE = 0.25  # of the reports
INSTALLATIONS, REPOSITORIES = 10, 40
OUTAGE_SECONDS = 4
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
        machine = {"DATA_DIR": f"disk/machine-{len(self.started)}"} if command == ["worker"] else {}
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
    """The events in the order of sending, the issues that report the error, those with a command, and the others."""
    repos = [
        github.add_repository(f"lab{n % INSTALLATIONS}/spotter{n}", ROOT / "demo" / "project")
        for n in range(REPOSITORIES)
    ]
    report = (ROOT / "demo" / "issue.md").read_text()
    errors, duplicates = round(count * ERROR_SHARE), round(count * DUPLICATE_SHARE)
    reports = [rng.choice(repos).open_issue("Training crashes", report) for _ in range(errors)]
    # A repository's reports have one cause, so its commands race for one branch and one pull request.
    asked = rng.sample(reports, round(errors * FIX_SHARE))
    originals = [github.event(issue) for issue in reports]
    originals += [github.event(issue.comment("maintainer", "/diagnose fix")) for issue in asked]
    questions = count - len(originals) - duplicates
    others = [rng.choice(repos).open_issue("A question", "Which GPU?") for _ in range(questions)]
    # All duplicates are of reports and commands, since no other delivery can double anything.
    # Half are redeliveries; half have an id of their own, so that the queue cannot tell.
    copies = [rng.choice(originals) if n % 2 else github.event(rng.choice(reports)) for n in range(duplicates)]
    events = originals + copies + [github.event(issue) for issue in others]
    rng.shuffle(events)
    return events, reports, asked, others


def lasting(begin, end):
    def outage():
        begin()
        try:
            time.sleep(OUTAGE_SECONDS)
        finally:
            end()

    return outage


def send(github, fleet, events, outages, options, rng):
    """Sends the events in one stretch per fault. Each fault falls inside its stretch, while the traffic goes on."""
    # Outages come last, or a restart would rescue the jobs that they strand.
    faults = [fleet.kill_next] * options.kills + outages or [lambda: None]
    for number, fault in enumerate(faults):
        stretch = events[number :: len(faults)]
        fault_at = int(len(stretch) * rng.uniform(0.5, 0.95))
        fleet.wait_until_up()
        with ThreadPoolExecutor(16) as pool, ThreadPoolExecutor(1) as saboteur:
            for index, event in enumerate(stretch):
                pool.submit(github.deliver, event)
                if index == fault_at:
                    striking = saboteur.submit(fault)
                time.sleep(1 / options.rate)
        striking.result()


def count_fixes(github, asked):
    """Each repository with a command is owed one branch and one pull request, and the others none."""
    repos, owed = list(github.repositories.values()), {issue.repo for issue in asked}
    counts = {}
    for name, made in (
        ("branches", lambda repo: len(repo.branches) - 1),
        ("pull requests", lambda repo: len(repo.pulls)),
    ):
        counts[f"{name} lost"] = sum(not made(repo) for repo in owed)
        counts[f"{name} doubled or unasked"] = sum(max(0, made(repo) - (repo in owed)) for repo in repos)
    counts["commands without a link"] = sum(
        not any(
            f"request #{pull.number} " in comment.body for pull in issue.repo.pulls for comment in issue.bot_comments
        )
        for issue in asked
    )
    return counts


def soak(name, database_url, commands, folder, outages, options):
    rng, started = random.Random(options.seed), time.monotonic()
    with StandIn() as github, ExitStack() as stack:
        events, reports, asked, others = plan_traffic(github, options.deliveries, rng)
        port = free_port()
        github.app.webhook_url = f"http://127.0.0.1:{port}/webhook"
        github.fail_at_random(FAULT_SHARE, options.seed)
        settings = {**github.environment(), **SETTINGS, "PORT": port, "DATA_DIR": "disk", "DATABASE_URL": database_url}
        fleet = Fleet(folder, settings, commands)
        stack.callback(fleet.close)
        send(github, fleet, events, list(islice(cycle(outages), options.outages)), options, rng)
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
            "comments lost": sum(not issue.bot_comments for issue in reports),
            "comments doubled": sum(len(issue.bot_comments) > 1 for issue in reports) + len(deleted),
            **count_fixes(github, asked),
            "answered wrongly": sum(bool(issue.bot_comments) for issue in others),
            "never arrived": len(never_arrived()),
            "unfinished or parked": sum(each.jobs for each in store.backlog().values()),
        }
        facts = {
            "deliveries": len(events),
            "reports": len(reports),
            "commands": len(asked),
            "pull requests": sum(len(repo.pulls) for repo in github.repositories.values()),
            "duplicates": len(events) - len(reports) - len(asked) - len(others),
            "kills": fleet.kills,
            "outages": options.outages,
            "API calls": len(github.traffic),
            "API faults": github.faults_injected,
            "failed deliveries": sum(not each.ok for each in github.deliveries),
            "redeliveries": sum(each.redelivery for each in github.deliveries),
            "jobs taken over": sum(line["jobs"] for line in fleet.logged("took over from dead workers")),
            "jobs resumed": sum(
                line["jobs"] for line in fleet.logged("resumed jobs whose progress could not be stored")
            ),
            "waits for room": sum("room" in line["detail"] for line in fleet.logged("job waits")),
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
    parser.add_argument("--outages", type=int, default=4, help="any but 0 mounts a tmpfs, which takes root on Linux")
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
            with ExitStack() as stack:
                disk = SmallDisk(folder / "disk", megabytes=64)
                try:
                    if options.outages:
                        stack.enter_context(disk)
                except CannotMount as reason:
                    parser.error(f"{reason}; pass --outages 0")
                outages = [lasting(disk.fill, disk.make_room)]
                if name == "sqlite":
                    passed &= soak(name, f"sqlite:///{disk.folder}/jobs.sqlite", [["serve"]], folder, outages, options)
                    continue
                postgres = stack.enter_context(Postgres(find_programs(), durable=True))
                outages.append(lasting(postgres.stop, postgres.start))
                commands = [["worker"], ["worker"], ["serve", "--no-worker"]]
                passed &= soak(name, postgres.new_database(), commands, folder, outages, options)
    print("passed" if passed else "FAILED")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
