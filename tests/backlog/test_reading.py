"""Every thread is read whole, in few requests, whatever GitHub does to its lists."""

import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.app.backlog.reading import read_threads
from bot.app.patience import Patience
from bot.github import GitHubError, RateLimited, TokenCredentials
from bot.github.connect import connect
from bot.github.listing import Listing
from bot.github.reference import repository_named
from tests.standin import StandIn


def read(github, repo, state="open", waits=None, longest_wait=math.inf):
    patiently = Patience(0, longest_wait, lambda error, seconds: waits.append(seconds))
    credentials = TokenCredentials(github.user_token("maintainer"), github.api_url)
    with connect(credentials, repo.id, repo.full_name, None, 0) as repository:
        github.traffic.clear()
        threads = read_threads(repository, state, patiently, lambda *progress: None)
    return {thread.issue.number: [comment.id for comment in thread.comments] for thread in threads}


def truth(repo, state="open"):
    issues = (each for each in repo.issues.values() if state in ("all", each.state) and not (each.pull or each.deleted))
    return {issue.number: [comment.id for comment in issue.comments] for issue in issues}


def add(repo, comments, state="open"):
    issue = repo.open_issue("A question", "Which GPU?")
    issue.state = state
    for _ in range(comments):
        issue.comment("someone", "Any.")
    return issue


@settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    issues=st.lists(st.tuples(st.sampled_from([0, 1, 3, 101]), st.sampled_from(["open", "closed"])), max_size=8),
    state=st.sampled_from(["open", "all"]),
    names_last_page=st.booleans(),
)
def test_every_comment_is_read_at_no_more_than_twice_the_cost_of_asking_each_issue(issues, state, names_last_page):
    with StandIn() as github:
        github.names_last_page = names_last_page
        repo = github.add_repository("acme/models")
        for comments, issue_state in issues:
            add(repo, comments, issue_state)
        assert read(github, repo, state) == truth(repo, state)
        assert len(github.traffic) <= 1 + 2 * sum(math.ceil(len(each) / 100) for each in truth(repo, state).values())


def test_many_short_threads_are_read_from_the_one_list(github, repo):
    for _ in range(120):
        add(repo, 1)
    repo.open_pull("A change", "", "someone", "branch").comment("someone", "Looks right.")
    assert read(github, repo) == truth(repo)
    assert len(github.traffic) == 4


def test_few_open_issues_do_not_pay_for_the_closed_ones_comments(github, repo):
    add(repo, 1)
    add(repo, 600, "closed")
    add(repo, 1), add(repo, 1)
    assert read(github, repo) == truth(repo)
    assert len(github.traffic) == 4


def test_a_list_that_github_refuses_is_made_up_for(github, repo):
    add(repo, 2), add(repo, 2)
    github.fail("GET", "/issues/comments$", 422)
    assert read(github, repo) == truth(repo)


def test_an_issue_deleted_meanwhile_is_left_out(github, repo):
    doomed = add(repo, 1)
    add(repo, 0)
    github.before("GET", "/comments$", lambda: setattr(doomed, "deleted", True))
    assert read(github, repo) == {2: []}


def test_only_the_failed_page_is_repeated_after_the_wait_that_github_names(github, repo, monkeypatch):
    monkeypatch.setattr("bot.app.patience.time.sleep", lambda seconds: None)
    add(repo, 1), add(repo, 1)
    github.fail("GET", "/issues$")
    github.rate_limit("GET", "/issues/comments$", wait=90)
    assert read(github, repo, waits=(waits := [])) == truth(repo)
    assert (waits, len(github.traffic)) == ([0, 90], 4)
    github.rate_limit("GET", "/issues$", wait=90)
    with pytest.raises(RateLimited):
        read(github, repo, longest_wait=60)


def test_a_cursor_is_followed_on_our_own_path():
    class Api:
        def page(self, path, **query):
            self.asked = (path, query)
            return [], '<http://127.0.0.1:9/repositories/7/issues?state=open&after=Y3Vyc29y%3D&page=2>; rel="next"'

    listing = Listing(api := Api(), "/repos/acme/models")
    listing.issues("open", listing.issues("open", {}).next)
    assert api.asked[0] == "/repos/acme/models/issues" and api.asked[1]["after"] == "Y3Vyc29y="


@pytest.mark.parametrize(
    "typed",
    [
        " acme/models\n",
        "acme/models/",
        "github.com/acme/models",
        "https://github.com/acme/models.git",
        "https://www.github.com/acme/models/issues?q=is%3Aopen",
        "git@github.com:acme/models.git",
    ],
)
def test_a_repository_as_people_name_it(typed):
    assert repository_named(typed, "http://127.0.0.1:9") == "acme/models"


@pytest.mark.parametrize("typed", ["models", "acme/models#3", "acme/..", "https://gitlab.example/acme/models", ""])
def test_what_names_no_repository_here_is_refused(typed):
    with pytest.raises(GitHubError):
        repository_named(typed, "http://127.0.0.1:9")
