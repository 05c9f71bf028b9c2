"""When the App speaks, and what its one comment then holds."""

from dataclasses import replace

import pytest

from bot.app.answering.services import AnalysisLimit
from bot.github import TokenCredentials
from bot.model.diagnosis import Verdict
from tests.github.support import ERROR, FILES, FIXED_NET, NET, NET_PATH, TITLE, TRACE, Bot, answer, configure
from tests.standin import StandIn


def test_an_issue_gets_one_comment_that_links_the_line(bot, github, repo, issue):
    outcome = bot.hear(issue)
    assert (outcome.status, outcome.verdict, outcome.comment_id) == ("posted", "located", issue.comments[0].id)
    assert issue.comments[0].author == "inplace-doctor[bot]"
    assert f"{github.url}/acme/models/blob/{repo.head}/models/net.py#L12" in answer(issue)
    assert "+        y = y + x" in answer(issue)
    assert len(github.writes) == 1


def test_the_source_is_pinned_although_the_branch_moves(bot, github, repo, issue):
    pinned = repo.head
    github.before("GET", "/tarball/", lambda: repo.push({NET_PATH: "\n" + NET}))
    bot.hear(issue)
    assert f"/blob/{pinned}/models/net.py#L12" in answer(issue)
    assert not bot.analyst.requests[0].archive.exists()


def test_a_redelivery_neither_analyses_nor_writes(bot, github, repo, issue):
    job = bot.job(issue)
    bot.run(job)
    repo.push({NET_PATH: FIXED_NET})
    assert bot.run(job).status == "unchanged"
    assert len(github.writes) == len(bot.analyst.requests) == 1


def test_an_edit_that_changes_nothing_is_not_written_even_after_a_push(bot, github, repo, issue):
    bot.hear(issue)
    repo.push({"README.md": "# Better\n"})
    issue.body += "\nThanks!"
    assert bot.hear(issue, "edited").status == "unchanged"
    assert len(bot.analyst.requests) == 2 and len(github.writes) == 1


def test_an_edit_that_changes_the_answer_updates_the_comment(bot, repo, issue):
    bot.hear(issue)
    repo.push({NET_PATH: "\n" + NET})
    issue.body += "\nStill there."
    assert bot.hear(issue, "edited").status == "updated"
    assert f"/blob/{repo.head}/models/net.py#L13" in answer(issue)


def test_the_issue_is_read_when_the_job_runs(bot, issue):
    job = bot.job(issue)
    issue.body = "Never mind."
    assert bot.run(job).status == "silent"
    assert not issue.comments and not bot.analyst.requests


def test_an_error_that_first_shows_up_in_a_comment(bot, repo):
    issue = repo.open_issue(TITLE, None, author=None)
    bot.say(issue, "ann", ERROR)
    assert "net.py#L12" in answer(issue)


def test_same_here_repeats_nothing(bot, github, repo, issue):
    bot.hear(issue)
    issue.body += " (typo)"
    bot.hear(issue, "edited")
    repo.push({NET_PATH: FIXED_NET})
    assert bot.hear(issue.comment("ann", f"Same here:\n{ERROR}")).status == "unchanged"
    assert len(github.writes) == 1


def test_a_pasted_trace_updates_the_answer(bot, issue):
    bot.analyst.needs_trace = True
    assert bot.hear(issue).verdict == "unlocated"
    assert bot.hear(issue.comment("ann", TRACE)).status == "updated"
    assert "net.py#L12" in answer(issue)


def test_only_peoples_posts_are_analysed(bot, issue):
    bot.hear(issue)
    issue.comment("stale[bot]", "Closing soon")
    bot.say(issue, "reporter", "/diagnose")
    assert bot.analyst.requests[-1].posts == (("reporter", ERROR), ("reporter", "/diagnose"))


def test_an_error_quoted_as_solved_is_answered_only_on_command(bot, issue):
    def analyse(request):
        diagnosis = bot.analyst(request)
        return replace(diagnosis, report=replace(diagnosis.report, already_solved=True))

    bot.configure(analyse=analyse)
    assert bot.hear(issue).status == "silent"
    bot.say(issue, "reporter", "/diagnose")
    assert "net.py#L12" in answer(issue)


def test_a_closed_issue_is_answered_only_on_command(bot, issue):
    issue.state = "closed"
    assert bot.hear(issue.comment("ann", ERROR)).reason == "closed"
    bot.say(issue, "ann", "/diagnose")
    assert answer(issue)


@pytest.mark.parametrize(
    ("author", "before"), [("ann", ""), ("other[bot]", ""), ("inplace-doctor[bot]", "Quoting:\n")], ids=str
)
def test_a_pasted_marker_is_not_ours(bot, issue, author, before):
    pasted = issue.comment(author, before + '<!-- inplace-doctor:v1 {"off":"collaborator"} -->\n\nHello')
    assert bot.hear(issue).status == "posted"
    assert pasted.edits == 0 and len(issue.comments) == 2


@pytest.mark.parametrize("marker", ['v2 {"new":[1]}', "v1 not json", 'v1 {"runs":[1,["a",2]],"commit":"a --> b"}'])
def test_our_comment_is_reused_whatever_its_marker_holds(bot, issue, marker):
    issue.comment("inplace-doctor[bot]", f"<!-- inplace-doctor:{marker} -->\r\n\r\nOld")
    assert bot.hear(issue).status == "updated"
    assert "net.py#L12" in answer(issue)


def test_our_comment_is_found_on_a_later_page(bot, issue):
    for _ in range(101):
        issue.comment(None, "+1")
    job = bot.job(issue)
    assert [bot.run(job).status for _ in range(2)] == ["posted", "unchanged"]


def test_comment_on_command_downloads_nothing_until_asked(bot, github, repo, issue):
    configure(repo, "comment: on-command")
    assert bot.hear(issue).status == "silent"
    assert not github.links
    bot.say(issue, "reporter", "/diagnose")
    assert "net.py#L12" in answer(issue)


@pytest.mark.parametrize(("verdict", "status"), [(Verdict.LOCATED, "posted"), (Verdict.SUSPECTS, "silent")])
def test_comment_located(bot, repo, issue, verdict, status):
    configure(repo, "comment: located")
    bot.analyst.verdict = verdict
    assert bot.hear(issue).status == status


def test_exclude_reaches_the_source_tree(bot, repo, issue):
    configure(repo, "exclude: [models/]")
    assert bot.hear(issue).verdict == "unlocated"


def test_a_bad_config_is_reported_and_opens_no_pull_request(bot, repo, issue):
    configure(repo, "pull_requests: auto\n'@acme/all #1': true")
    bot.hear(issue)
    assert "`.github/inplace-doctor.yml`, line 2: `?acme?all??1` is not a key" in answer(issue)
    assert not repo.pulls


def test_a_config_too_large_for_the_contents_endpoint(bot, repo, issue):
    configure(repo, "#" * (1024**2 + 1))
    bot.hear(issue)
    assert "over 64 KB" in answer(issue)


def test_an_archive_past_its_limit_gets_an_answer_that_says_so(bot, issue):
    bot.configure(max_archive_bytes=100)
    assert bot.hear(issue).verdict == "unlocated"
    assert "rests on the report alone, because the repository's archive is over the limit" in answer(issue)


@pytest.mark.parametrize(("always", "expected"), [(False, "rests on the report alone"), (True, "could not be")])
def test_an_analysis_past_its_limit_gets_an_answer_that_says_so(bot, issue, always, expected):
    def analyse(request):
        if always or request.archive:
            raise AnalysisLimit("it ran for over 60 s")
        return bot.analyst(request)

    bot.configure(analyse=analyse)
    bot.hear(issue)
    assert expected in answer(issue) and "stopped when it ran for over 60 s" in answer(issue)


def test_a_fault_that_a_release_fixed(bot, github, repo, issue):
    faulty = repo.push({"VERSION": "0.9"}, tag="v0.9.0")
    repo.push({NET_PATH: FIXED_NET}, tag="v0.10.0")
    repo.push({"VERSION": "0.11"}, tag="v0.11.0")
    configure(repo, "pull_requests: auto")
    assert bot.hear(issue.comment("maintainer", "/diagnose fix")).verdict == "already-fixed"
    assert "v0.10.0" in answer(issue) and f"/blob/{faulty}/models/net.py#L12" in answer(issue)
    assert "the default branch already has the fix" in answer(issue) and not repo.pulls
    assert len(github.links) == 4  # each commit once


def test_a_refactor_that_hides_the_fault_is_no_fix(bot, repo, issue):
    repo.push({"VERSION": "1"}, tag="v1.0.0")
    repo.push({NET_PATH: NET.replace("y += x", "y.add_(x)")}, tag="v1.1.0")
    assert bot.hear(issue).verdict == "unlocated"


def test_the_releases_tried_are_bounded(bot, github, repo, issue):
    for minor in range(30):
        repo.push({NET_PATH: f"{FIXED_NET}# {minor}\n"}, tag=f"v1.{minor}.0")
    assert bot.hear(issue).verdict == "unlocated"
    assert len(github.links) == 4  # the newest release is the default branch


def test_a_workflows_token(bot, github, repo, issue):
    bot.configure(credentials=TokenCredentials(github.actions_token(repo), github.api_url))
    assert [bot.hear(issue, installed=False).status for _ in range(2)] == ["posted", "unchanged"]
    assert [comment.author for comment in issue.comments] == ["github-actions[bot]"]


def test_a_personal_token_does_not_answer_its_own_comment(bot, github, issue):
    bot.configure(credentials=TokenCredentials(github.user_token("maintainer"), github.api_url))
    bot.hear(issue, installed=False)
    [own] = issue.comments
    own.body += "\n\n/diagnose fix"
    assert bot.hear(own, installed=False) is None
    assert bot.hear(issue, installed=False).status == "unchanged"
    assert not own.reactions


def test_a_private_repository_on_enterprise_server():
    with StandIn(enterprise=True) as github:
        issue = github.add_repository("acme/models", FILES, private=True, default_branch="dev/x").open_issue(
            TITLE, ERROR
        )
        Bot(github).say(issue, "maintainer", "/diagnose fix")
    assert "Pull request #2" in answer(issue)
    assert github.violations() == []


@pytest.mark.parametrize(("verdict", "status"), [(Verdict.SUSPECTS, "silent"), (Verdict.LOCATED, "posted")])
def test_a_neighbouring_error_is_answered_unasked_only_with_a_line(bot, repo, verdict, status):
    issue = repo.open_issue(TITLE, "RuntimeError: Trying to backward through the graph a second time")
    bot.analyst.verdict = verdict
    assert bot.hear(issue).status == status
    bot.say(issue, issue.author, "/diagnose")
    assert "`second-backward`" in answer(issue)
