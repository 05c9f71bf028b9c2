from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.answering.edits import edit_blob
from bot.app.answering.pull_requests import cause_of
from bot.github import TokenCredentials, Transient
from bot.model.diagnosis import FileChange, Finding, Fix, Place, Verdict
from tests.github.support import ERROR, FIXED_NET, NET, NET_PATH, TITLE, answer, configure
from tests.standin import COMMENT_ONLY
from tests.standin.git import EXECUTABLE, FILE


def ask(bot, issue):
    return bot.hear(issue.comment("maintainer", "/diagnose fix"))


def our_branches(repo):
    return [name for name in repo.branches if name.startswith("inplace-doctor/")]


def test_the_command_opens_a_pull_request_with_that_edit_alone(bot, repo, issue):
    base = repo.head
    assert bot.hear(issue).pull_request is None and "`/diagnose fix`" in answer(issue)
    outcome = ask(bot, issue)
    [opened] = repo.pulls
    assert outcome.pull_request == opened.number and f"Pull request #{opened.number} has the fix" in answer(issue)
    assert repo.files(opened.pull.head) == {**repo.files(base), NET_PATH: (FILE, FIXED_NET.encode())}
    assert repo.objects.commits[repo.branches[opened.pull.head]].parents == (base,) and repo.head == base
    assert (opened.pull.base, opened.pull.draft) == ("main", False) and "Fixes #1." in opened.body


def test_no_issue_text_reaches_the_commit_the_branch_or_the_pull_request(bot, github, repo):
    ask(bot, repo.open_issue("zebra closes #7", f"zebra @everyone\n{ERROR}", author="zebra"))
    assert len(repo.pulls) == 1
    assert "zebra" not in str([each.json for each in github.writes if "/comments" not in each.path])


def test_asking_twice_and_from_other_issues_gives_one_pull_request(bot, repo, issue):
    earlier = repo.open_issue(TITLE, ERROR)
    bot.hear(earlier)
    repo.push({NET_PATH: "# The line moves.\n" + NET})
    ask(bot, issue)
    ask(bot, issue)
    later = repo.open_issue(TITLE, ERROR)
    bot.hear(later)
    [opened] = repo.pulls
    assert f"#{opened.number}" in answer(issue) and f"#{opened.number}" in answer(later)
    assert f"The same cause is behind #{earlier.number}." in opened.body and len(our_branches(repo)) == 1


def test_identical_lines_in_one_function_are_different_causes():
    source = b"def f(y, x):\n    y += x\n    y += x\n"
    fix = Fix("safe", None, "", (), "", (FileChange("a.py", source, b""),))
    first, second = (Place("a.py", line, line, "f", "    y += x") for line in (2, 3))
    finding = Finding("rule", first, first, None, fix=fix)
    assert cause_of(finding) != cause_of(replace(finding, write=second))


@pytest.mark.parametrize(
    ("safety", "traced_only", "verdict", "opens"),
    [
        ("safe", False, Verdict.LOCATED, True),
        ("review", False, Verdict.LOCATED, False),
        ("safe", True, Verdict.LOCATED, False),
        ("safe", False, Verdict.SUSPECTS, False),
    ],
)
def test_auto_is_only_for_located_and_safe(bot, repo, issue, safety, traced_only, verdict, opens):
    configure(repo, "pull_requests: auto\nlabels: [bug, autograd]")
    bot.analyst.safety, bot.analyst.verdict, bot.analyst.finding = safety, verdict, {"traced_only": traced_only}
    bot.hear(issue)
    assert [opened.labels for opened in repo.pulls] == [["bug", "autograd"]] * opens


def test_a_conditional_answer_opens_nothing_unasked_and_closes_nothing(bot, repo, issue):
    configure(repo, "pull_requests: auto")
    bot.analyst.finding = {"if_called": "Net"}
    bot.hear(issue)
    assert repo.pulls == [] and "If your script calls `Net`" in answer(issue)
    ask(bot, issue)
    [opened] = repo.pulls
    assert "Reported in #1." in opened.body and "Fixes #" not in opened.body and "only if it calls `Net`" in opened.body


@pytest.mark.parametrize(("safety", "traced_only"), [("review", False), ("safe", True)])
def test_a_fix_to_review_is_a_draft_that_closes_nothing(bot, repo, issue, safety, traced_only):
    bot.analyst.safety, bot.analyst.finding = safety, {"traced_only": traced_only}
    ask(bot, issue)
    assert repo.pulls[0].pull.draft and "Fixes #" not in repo.pulls[0].body
    assert "Draft pull request #2" in answer(issue)


def test_a_plan_without_drafts(bot, repo, issue):
    bot.analyst.safety, repo.allows_drafts = "review", False
    ask(bot, issue)
    assert repo.pulls[0].title.startswith("[Needs review]")


@pytest.mark.parametrize(
    ("arrange", "reason"),
    [
        (lambda bot, repo: configure(repo, "pull_requests: never"), "`.github/inplace-doctor.yml` does not allow it"),
        (lambda bot, repo: setattr(repo, "has_pull_requests", False), "pull requests turned off"),
        (lambda bot, repo: setattr(repo, "protects_branch_names", True), "Repository rule violations"),
        (lambda bot, repo: setattr(repo.installation, "permissions", COMMENT_ONLY), "for Contents and Pull requests"),
        (lambda bot, repo: repo.installation.permissions.update(contents="read"), "permission for Contents on"),
        (lambda bot, repo: setattr(bot.analyst, "verdict", Verdict.SUSPECTS), "the cause is not settled"),
        (lambda bot, repo: bot.analyst.finding.update(fix=None), "no edit is known to be sound"),
        (lambda bot, repo: setattr(repo, "export", lambda path, data: data + b"\n"), "differ between git and"),
    ],
)
def test_the_comment_says_why_none_was_opened(bot, repo, issue, arrange, reason):
    arrange(bot, repo)
    ask(bot, issue)
    assert "No pull request was opened" in answer(issue) and reason in answer(issue)
    assert "net.py#L12" in answer(issue) and not repo.pulls and not our_branches(repo)


def test_a_comment_only_app_gives_the_diff_and_offers_no_command(bot, repo, issue):
    repo.installation.permissions = COMMENT_ONLY
    bot.hear(issue)
    assert "+        y = y + x" in answer(issue) and "/diagnose fix" not in answer(issue)


@pytest.mark.parametrize("more", [{}, {"pull_requests": "write"}])
def test_a_workflow_without_permissions_is_told_which(bot, github, repo, issue, more):
    bot.configure(credentials=TokenCredentials(github.actions_token(repo, COMMENT_ONLY | more), github.api_url))
    ask(bot, issue)
    assert "`contents: write` and `pull-requests: write`" in answer(issue) and "+        y = y + x" in answer(issue)


def test_a_workflow_that_may_not_open_pull_requests_names_the_setting(bot, github, repo, issue):
    bot.configure(credentials=TokenCredentials(github.actions_token(repo), github.api_url))
    repo.actions_may_open_pulls = False
    ask(bot, issue)
    assert "Allow GitHub Actions to create and approve pull requests" in answer(issue)
    assert f"/compare/main...{our_branches(repo)[0]}" in answer(issue)
    repo.actions_may_open_pulls = True
    assert ask(bot, issue).pull_request == 2


@pytest.mark.parametrize("merged", [False, True])
def test_a_closed_pull_request_stays_closed(bot, repo, issue, merged):
    ask(bot, issue)
    [opened] = repo.pulls
    opened.state, opened.pull.merged = "closed", merged
    del repo.branches[opened.pull.head]
    ask(bot, issue)
    assert repo.pulls == [opened] and opened.state == "closed" and not our_branches(repo)
    assert f"was {'merged' if merged else 'closed'}, so no other" in answer(issue)


@pytest.mark.parametrize("copies_message", [False, True])
def test_a_persons_commit_on_the_branch_is_left_alone(bot, github, repo, issue, copies_message):
    github.fail("POST", "/pulls$")
    with pytest.raises(Transient):
        ask(bot, issue)
    [branch] = our_branches(repo)
    message = repo.objects.commits[repo.branches[branch]].message if copies_message else "Mine"
    theirs = repo.push({"notes.txt": "mine"}, branch=branch, message=message)
    ask(bot, issue)
    assert repo.branches[branch] == theirs and not repo.pulls and "already holds other work" in answer(issue)


def test_mode_encoding_and_line_ends_are_kept(bot, repo, issue):
    def odd(text):
        return ("# coding: latin-1\n# é\n" + text).rstrip().replace("\n", "\r\n").encode("latin-1")

    repo.push({NET_PATH: (EXECUTABLE, odd(NET))})
    ask(bot, issue)
    assert repo.files(repo.pulls[0].pull.head)[NET_PATH] == (EXECUTABLE, odd(FIXED_NET))


def test_the_edit_is_made_to_the_blob_not_to_the_archives_copy(bot, repo, issue):
    header = 'REVISION = "$Format:%h$"\n'
    repo.push({NET_PATH: header + NET})
    repo.export = lambda path, data: data.replace(b"$Format:%h$", b"abc1234").replace(b"\n", b"\r\n")
    ask(bot, issue)
    assert repo.files(repo.pulls[0].pull.head)[NET_PATH] == (FILE, (header + FIXED_NET).encode())


def test_an_edit_to_a_line_that_the_export_rewrote_is_refused():
    assert edit_blob(FileChange("a.py", b"y += 'abc'\n", b"y = y + 'abc'\n"), b"y += '$Format:%h$'\n") is None


LINES = st.lists(st.sampled_from(["a", "b", "c", ""]), min_size=2, max_size=6).map("\n".join)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(LINES, LINES)
def test_any_edit_survives_an_export_to_crlf(before, after):
    before, after = before.encode(), after.encode()
    exported = FileChange("a.py", before.replace(b"\n", b"\r\n"), after.replace(b"\n", b"\r\n"))
    assert edit_blob(exported, before) == after
    assert edit_blob(exported, exported.before) == exported.after


def test_a_404_on_the_way_to_the_pull_request_does_not_cost_the_answer(bot, github, issue):
    github.fail("POST", "/blobs$", 404)
    assert ask(bot, issue).status == "posted" and "No pull request was opened" in answer(issue)
