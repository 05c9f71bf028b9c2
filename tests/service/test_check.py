import os

import pytest
from typer.testing import CliRunner

from bot.cli.app import build_app
from tests.service.processes import environment, free_port
from tests.standin import COMMENT_ONLY, new_private_key


@pytest.fixture
def check(app, github, monkeypatch):
    """Runs the command in this process, and returns its exit status and its output."""
    monkeypatch.chdir(app.folder)
    github.app.webhook_url = "https://doctor.example/webhook"

    def run(*arguments, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment(app.settings | settings))
            result = CliRunner().invoke(build_app(["check"]), ["check", *arguments], catch_exceptions=False)
        return result.exit_code, result.output

    return run


def write_config(folder, text, name="inplace-doctor.yml"):
    (folder / ".github").mkdir(exist_ok=True)
    (folder / ".github" / name).write_text(text)


def test_a_healthy_deployment(check, engine, database_url):
    status, output = check(DATABASE_URL=database_url)
    assert status == 0 and all(line.startswith("ok") for line in output.splitlines())
    assert "comments and pull requests" in output and "jobs waiting: 0" in output


def test_checking_creates_nothing(check, app):
    assert check()[0] == 0
    assert list(app.folder.iterdir()) == []


def test_every_fault_is_listed_with_its_remedy(check):
    down = f"postgresql://doctor:hunter2@127.0.0.1:{free_port()}/doctor"
    status, output = check(PRIVATE_KEY=new_private_key(), WEBHOOK_SECRET=None, DATABASE_URL=down)
    assert status == 1 and "hunter2" not in output
    assert all(remedy in output for remedy in ("inplace-doctor setup", "new private key", "mend DATABASE_URL"))


def test_missing_permissions_and_events(check, github):
    github.app.permissions, github.app.events = {"metadata": "read", "issues": "read"}, ["issues"]
    status, output = check()
    assert status == 1
    assert "Add contents: read, issues: write" in output and "subscribe to issue_comment" in output


def test_an_installation_that_has_not_approved_new_permissions(check, github):
    github.add_repository("slow/models", permissions=COMMENT_ONLY)
    github.app.webhook_url = "https://doctor.example/"
    status, output = check()
    assert status == 0 and "await approval by slow," in output and "not to /webhook" in output


def test_a_maintainer_validates_the_config_without_any_app(check, app, github):
    app.settings = {}
    write_config(app.folder, "comment: located\n")
    assert check()[0] == check(".")[0] == check(".github/inplace-doctor.yml")[0] == 0
    write_config(app.folder, "comment: located\npull_requests: sometimes\n")
    status, output = check()
    assert status == 1 and "line 2" in output and "pull_requests" in output
    assert check("missing.yml")[0] == 1
    assert github.traffic == []


def test_a_config_with_the_other_suffix_is_pointed_out(check, app):
    write_config(app.folder, "comment: located\n", "inplace-doctor.yaml")
    status, output = check(".")
    assert status == 1 and "Rename" in output
