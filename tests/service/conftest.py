import os
import threading

import pytest

from bot.app.jobs import database, workflows
from bot.app.settings import load_settings
from tests.service.postgres import Postgres, find_programs
from tests.service.processes import ROOT, Instance, run_command, wait_until
from tests.standin import StandIn

QUICK = {"PORT": 0, "REPLAY": "off", "RETRY_SECONDS": 0.05, "SWEEP_SECONDS": 0, "WEB_PROCESSES": 1}


def require(found, what):
    """A missing program may skip a test on a developer's machine, but never in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return found


class Deployment:
    """The App's processes on one database, a stand-in for GitHub, and the demo project as a repository."""

    def __init__(self, github, folder):
        self.github = github
        self.folder = folder
        self.settings = {**github.environment(), **QUICK}
        self.repo = github.add_repository("acme/spotter", ROOT / "demo" / "project")
        self._instances = []
        self._gates = []

    def start(self, *arguments, **settings):
        self._instances.append(Instance(self.folder, self.settings | settings, *arguments))
        return self._instances[-1]

    def serve(self, *options, **settings):
        instance = self.start("serve", *options, **settings)
        self.github.app.webhook_url = f"{instance.url}/webhook"
        return instance

    def run(self, *arguments, **settings):
        return run_command(self.folder, self.settings | settings, *arguments)

    def open_issue(self, repo=None):
        return (repo or self.repo).open_issue("Training crashes", (ROOT / "demo" / "issue.md").read_text())

    def report(self, repo=None):
        """Opens an issue with the error, and delivers its event."""
        issue = self.open_issue(repo)
        delivery = self.github.deliver(self.github.event(issue))
        assert delivery.status_code == 202
        return issue, delivery.event

    def hold(self, method, pattern):
        """Stops the next such call to GitHub. Returns an event that it has arrived, and one that lets it go on."""
        arrived, go_on = threading.Event(), threading.Event()
        self.github.before(method, pattern, lambda: (arrived.set(), go_on.wait()))
        self._gates.append(go_on)
        return arrived, go_on

    def close(self):
        for instance in self._instances:
            instance.kill()
            print(instance.output)  # shown when the test fails
        for gate in self._gates:
            gate.set()


def answer_to(issue):
    [comment] = wait_until(lambda: issue.bot_comments, f"an answer on issue {issue.number}")
    return comment


@pytest.fixture
def github():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def app(github, tmp_path):
    deployment = Deployment(github, tmp_path)
    yield deployment
    deployment.close()


@pytest.fixture(scope="session")
def postgres():
    with Postgres(require(find_programs(), "Postgres")) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/jobs.sqlite"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def engine(database_url):
    engine = database.connect(load_settings(values={"DATABASE_URL": database_url}).database_url)
    workflows.migrate(engine)
    yield engine
    engine.dispose()
