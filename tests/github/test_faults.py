"""Failures, races and odd states all end in one comment and one pull request, or end cleanly."""

import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bot.app.answering.marker import Notice
from bot.github import AppCredentials, RateLimited, TokenCredentials, Transient, Unauthorized
from tests.github.support import ERROR, FILES, FIXED_NET, NET_PATH, TITLE, TRACE, answer, configure
from tests.standin import new_private_key

WRITES = ["/reactions$", "/blobs$", "/trees$", "/commits$", "/refs$", "/pulls$", "/labels$", "/comments$"]


@pytest.fixture
def fix_job(bot, repo, issue):
    configure(repo, "labels: bug")
    return bot.job(issue.comment("maintainer", "/diagnose fix"))


def assert_one_of_each(repo, issue):
    [opened] = repo.pulls
    assert f"Pull request #{opened.number} has the fix" in answer(issue)
    assert repo.files(opened.pull.head)[NET_PATH][1] == FIXED_NET.encode() and opened.labels == ["bug"]
    assert len(repo.branches) == 2


@pytest.mark.parametrize(
    ("call", "after_write"), [*((call, True) for call in WRITES), *((call, False) for call in WRITES[-4:])]
)
def test_a_502_at_any_write(bot, github, repo, issue, fix_job, call, after_write):
    github.fail("POST", call, after_write=after_write)
    with pytest.raises(Transient):
        bot.run(fix_job)
    assert github.traffic[-1].injected  # the call was not repeated
    repo.push({"README.md": "The branch moves on before the retry."})
    bot.run(fix_job)
    assert_one_of_each(repo, issue)


def test_random_faults(bot, github, repo, issue, fix_job):
    github.fail_at_random(0.1, seed=3)
    for _ in range(100):
        with suppress(Transient, RateLimited):
            bot.run(fix_job)
            break
    assert github.faults_injected > 1
    assert_one_of_each(repo, issue)


@pytest.mark.parametrize("call", ["/refs$", "/pulls$", "/comments$"])
def test_two_workers_that_reach_a_write_together(bot, github, repo, issue, fix_job, call):
    github.before("POST", call, threading.Barrier(2, timeout=30).wait, times=2)
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(bot.run, [fix_job, fix_job]))
    assert_one_of_each(repo, issue)
    assert {outcome.comment_id for outcome in outcomes} == {issue.bot_comments[0].id}


def test_two_issues_that_race_for_one_cause_at_different_commits(bot, github, repo, issue, fix_job):
    other = repo.open_issue(TITLE, ERROR)

    def overtake():
        repo.push({"README.md": "Later"})
        bot.say(other, "maintainer", "/diagnose fix")

    github.before("POST", "/refs$", overtake)
    bot.run(fix_job)
    assert_one_of_each(repo, issue)
    assert_one_of_each(repo, other)


def test_a_duplicate_left_by_a_crash_is_removed(bot, issue):
    bot.hear(issue)
    [first] = issue.comments
    issue.comment(first.author, first.body)
    bot.hear(issue)
    assert issue.comments == [first]


def test_a_slow_worker_does_not_undo_a_newer_answer(bot, github, issue):
    bot.analyst.needs_trace = True
    bot.hear(issue)
    github.before("PATCH", "/comments/", lambda: bot.say(issue, "ann", TRACE))
    bot.say(issue, "reporter", "/diagnose")
    assert "net.py#L12" in answer(issue)


def test_off_during_the_analysis_stops_the_answer(bot, github, issue):
    github.before("GET", "/tarball/", lambda: issue.comment("maintainer", "/diagnose off"))
    bot.hear(issue)
    assert answer(issue) == Notice.OFF


def test_our_comment_deleted_just_before_the_edit(bot, github, issue):
    bot.hear(issue)
    github.before("PATCH", "/comments/", lambda: issue.comments.pop(0))
    assert bot.hear(issue.comment("reporter", "/diagnose")).status == "posted"
    assert answer(issue)


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(("wait", "primary", "expected"), [(17, False, 17), (900, True, 900), (None, False, 60)])
def test_a_rate_limit_is_raised_with_its_wait(bot, github, issue, status, wait, primary, expected):
    github.rate_limit("POST", "/comments$", status=status, wait=wait, primary=primary)
    with pytest.raises(RateLimited) as caught:
        bot.hear(issue)
    assert caught.value.wait_seconds == pytest.approx(expected, rel=0.05) and not issue.comments


STATES = {
    "locked": lambda repo, issue: setattr(issue, "locked", True),
    "deleted": lambda repo, issue: setattr(issue, "deleted", True),
    "archived": lambda repo, issue: setattr(repo, "archived", True),
    "uninstalled": lambda repo, issue: setattr(repo.installation, "removed", True),
}


@pytest.mark.parametrize("state", STATES)
def test_an_odd_state_before_the_job(bot, github, repo, issue, state):
    job = bot.job(issue)
    STATES[state](repo, issue)
    outcome = bot.run(job)
    assert (outcome.status, outcome.reason) == ("gone", state) and not github.writes


@pytest.mark.parametrize("state", STATES)
def test_an_odd_state_at_the_last_moment(bot, github, repo, issue, state):
    github.before("POST", "/comments$", lambda: STATES[state](repo, issue))
    try:
        outcome = bot.hear(issue)
    except Transient:
        assert state == "uninstalled"
        outcome = bot.hear(issue)
    assert (outcome.status, outcome.reason) == ("gone", state) and not issue.comments


def test_a_suspended_installation_and_a_repository_taken_out_of_one(bot, repo, issue):
    job = bot.job(issue)
    repo.installation.suspended = True
    assert bot.run(job).reason == "suspended"
    repo.installation.suspended, repo.installation = False, None
    assert bot.run(job).reason == "uninstalled"


@pytest.mark.parametrize(("private", "reason"), [(False, "transferred"), (True, "not found")])
def test_a_transferred_issue_is_answered_in_its_new_home_only(bot, github, issue, private, reason):
    job = bot.job(issue)
    bot.run(job)
    moved = issue.transfer(github.add_repository("acme/other", FILES, private=private))
    assert bot.run(job).reason == reason
    assert bot.hear(moved).status == "updated" and "/acme/other/blob/" in answer(moved)


@pytest.mark.parametrize("as_workflow", [False, True])
def test_a_rename_before_the_job(bot, github, repo, issue, as_workflow):
    if as_workflow:
        bot.configure(credentials=TokenCredentials(github.actions_token(repo), github.api_url))
    job = bot.job(issue)
    repo.rename("acme/nets")
    assert bot.run(job).status == "posted" and "/acme/nets/blob/" in answer(issue)


@pytest.mark.parametrize("call", [r"/issues/\d+$", "/tarball/"])
def test_a_rename_during_the_job_is_not_taken_for_a_success(bot, github, repo, issue, call):
    job = bot.job(issue)
    github.before("GET", call, lambda: repo.rename("acme/nets"))
    with pytest.raises(Transient, match="307"):
        bot.run(job)
    assert bot.run(job).status == "posted"


def test_another_repository_under_the_old_name_is_left_alone(bot, github, repo, issue):
    job = bot.job(issue)
    repo.rename("acme/nets")
    namesake = github.add_repository("acme/models", FILES).open_issue(TITLE, ERROR)
    bot.run(job)
    bot.configure(credentials=TokenCredentials(github.user_token("maintainer"), github.api_url))
    assert bot.run(job).status == "gone"
    assert answer(issue) and not namesake.comments


def test_an_empty_repository(bot, github):
    issue = github.add_repository("acme/empty").open_issue(TITLE, ERROR)
    bot.say(issue, "maintainer", "/diagnose fix")
    assert "the default branch has no commits" in answer(issue)


@pytest.mark.parametrize("as_workflow", [False, True])
def test_without_permission_to_comment(bot, github, repo, issue, as_workflow):
    repo.installation.permissions["issues"] = "read"
    if as_workflow:
        token = github.actions_token(repo, repo.installation.permissions)
        bot.configure(credentials=TokenCredentials(token, github.api_url))
    outcome = bot.hear(issue)
    assert outcome.status == "forbidden" and "issues" in outcome.reason


def test_a_wrong_key(bot, github, issue):
    bot.configure(credentials=AppCredentials(str(github.app.id), new_private_key(), github.api_url))
    with pytest.raises(Unauthorized):
        bot.hear(issue)


def test_the_token_is_narrowed_to_the_repository(bot, github, repo, issue):
    bot.hear(issue)
    assert [token.repository_ids for token in github.tokens.values()] == [{repo.id}]


def test_nothing_secret_reaches_logs_errors_or_outcomes(bot, github, issue, fix_job, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "github")
    github.cut_short("GET", "/codeload/")
    with pytest.raises(Transient) as caught:
        bot.run(fix_job)
    outcome = bot.run(fix_job)
    seen = "".join(traceback.format_exception(caught.value)) + caplog.text
    seen += repr([outcome.to_dict(), bot.services, bot.analyst.requests])
    for secret in (*github.tokens, *github.links, "PRIVATE KEY", "y += x", "ReluBackward0"):
        assert secret not in seen


def test_only_writes_that_people_see_are_paused_for(bot, fix_job, monkeypatch):
    sleeps = []
    monkeypatch.setattr("time.sleep", sleeps.append)
    bot.configure(write_pause=1000)
    bot.run(fix_job)
    assert [round(seconds, -3) for seconds in sleeps if seconds] == [1000] * 3  # pull request, labels, comment
