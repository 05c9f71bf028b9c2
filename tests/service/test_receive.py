"""One event, as a workflow hands it over."""

import pytest

from tests.service.processes import free_port


@pytest.fixture
def receive(app, github):
    def run(issue, permissions=None, **settings):
        (app.folder / "event.json").write_bytes(github.event(issue, installed=False).body)
        app.settings = {
            "GITHUB_API_URL": github.api_url,
            "GITHUB_TOKEN": github.actions_token(app.repo, *filter(None, [permissions])),
            "GITHUB_EVENT_NAME": "issues",
            "GITHUB_EVENT_PATH": "event.json",
            "REPLAY": "off",
            "RETRY_SECONDS": 0.01,
        }
        return app.run("receive", **settings)

    return run


def test_it_answers_once_through_faults_and_keeps_nothing(receive, app, github):
    (app.folder / ".env").write_text(f"GITHUB_API_URL=http://127.0.0.1:{free_port()}\nANALYSIS_SECONDS=never\n")
    github.fail("POST", "/comments$", after_write=True)
    result = receive(issue := app.open_issue(), DATABASE_URL="mysql://another-steps-database")
    assert result.returncode == 0, result.stderr
    assert [comment.author for comment in issue.bot_comments] == ["github-actions[bot]"]
    assert {path.name for path in app.folder.iterdir()} == {".env", "event.json"}


def test_an_unrelated_issue_costs_no_call(receive, app, github):
    result = receive(app.repo.open_issue("A question", "How do I install it?"))
    assert (result.returncode, github.traffic) == (0, [])
    assert result.stdout.startswith("silent")


def test_a_read_only_token_fails_the_step_and_names_the_permission(receive, app):
    result = receive(app.open_issue(), {"metadata": "read", "contents": "read", "issues": "read"})
    assert result.returncode == 1 and "issues: write" in result.stderr


def test_a_long_rate_limit_is_not_waited_out(receive, app, github):
    github.rate_limit(wait=3000)
    result = receive(app.open_issue())
    assert result.returncode == 1 and "rate limit" in result.stderr


def test_missing_inputs_are_named(receive, app):
    result = receive(app.open_issue(), GITHUB_TOKEN=None, GITHUB_EVENT_NAME=None)
    assert result.returncode == 2 and "GITHUB_TOKEN" in result.stderr and "GITHUB_EVENT_NAME" in result.stderr
