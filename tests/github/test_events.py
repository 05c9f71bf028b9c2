import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.answering.events import Job, job_for
from tests.github.support import ERROR, TITLE, TRACE


def test_a_job_says_where_to_look_and_holds_no_text(bot, repo, issue):
    job = bot.job(issue)
    assert job == Job(repo.id, "acme/models", issue.number, repo.installation.id)
    stored = json.dumps(job.to_dict())
    assert "inplace" not in stored and TITLE not in stored
    assert Job.from_dict({**json.loads(stored), "from_a_later_version": 1}) == job


def test_an_issues_events_share_a_partition(bot, repo, issue):
    other = repo.open_issue(TITLE, ERROR)
    assert bot.job(issue).partition_key == bot.job(issue.comment("ann", ERROR)).partition_key
    assert bot.job(issue).partition_key != bot.job(other).partition_key


@pytest.mark.parametrize("action", ["opened", "edited", "reopened"])
def test_the_error_may_be_in_the_title_alone(bot, repo, action):
    assert bot.job(repo.open_issue(ERROR, None, author=None), action)


@pytest.mark.parametrize("body", [ERROR, TRACE, "/diagnose", "Try this\n/Diagnose fix"])
def test_comments_that_make_a_job(bot, issue, body):
    comment = issue.comment("ann", body)
    assert bot.job(comment).comment_id == comment.id


def test_events_that_make_no_job(bot, repo, issue):
    pull = repo.open_pull(TITLE, ERROR, "ann", "feature")
    assert bot.job(repo.open_issue("Typo", "The README has a typo")) is None
    assert bot.job(repo.open_issue(TITLE, ERROR, author="nightly[bot]")) is None
    assert bot.job(issue, "labeled") is None
    assert bot.job(issue.comment("ann", "same here")) is None
    assert bot.job(issue.comment("ann", "/diagnose"), "deleted") is None
    assert bot.job(issue.comment("other[bot]", "/diagnose"), "edited", sender="ann") is None
    assert bot.job(issue.comment("ann", "<!-- inplace-doctor:v1 {} -->\n\nSee `/diagnose help`.")) is None
    assert bot.job(pull.comment("ann", "/diagnose")) is None
    assert job_for("installation", {"action": "created"}) is None


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["opened", "edited", "created", "a/..", "a/b", ERROR]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "body", "user"]), inner),
    max_leaves=4,
)
KEYS = ["action", "issue", "comment", "repository", "installation", "sender", "changes"]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.sampled_from(["issues", "issue_comment"]), st.dictionaries(st.sampled_from(KEYS), JSON, max_size=2))
def test_a_misshapen_payload_never_raises(name, damage):
    payload = {
        "action": "edited",
        "changes": {"body": {}},
        "issue": {"number": 1, "body": ERROR},
        "comment": {"id": 2, "body": ERROR},
        "repository": {"id": 3, "full_name": "a/b"},
    }
    job = job_for(name, payload | damage)
    assert job is None or (job.repository_id, job.repository, job.issue) == (3, "a/b", 1)
    assert job or damage
