"""`issue_labels`."""

import pytest

from bot.app.serving.checks import check_config
from bot.github import Transient
from tests.github.support import TRACE, answer, configure

CONFIG = "issue_labels:\n  located: [autograd, 'cause/known -->']\n  unlocated: [autograd, needs trace]\n"


@pytest.fixture(autouse=True)
def configured(repo):
    configure(repo, CONFIG)


def label_calls(github):
    return [each for each in github.writes if "/labels" in each.path]


def test_a_changed_verdict_swaps_our_labels_and_leaves_the_others(bot, issue):
    bot.analyst.needs_trace, issue.labels = True, ["bug"]
    assert bot.hear(issue).status == "posted" and issue.labels == ["bug", "autograd", "needs trace"]
    bot.say(issue, "reporter", TRACE)
    assert issue.labels == ["bug", "autograd", "cause/known -->"]
    assert issue.bot_comments[0].body.partition("\n")[0].count("-->") == 1
    bot.say(issue, "reporter", "/diagnose wrong")
    assert issue.labels == ["bug", "autograd", "needs trace"]


def test_a_label_that_a_maintainer_removed_or_set_stays_so(bot, github, issue):
    bot.analyst.needs_trace, issue.labels = True, ["Needs Trace"]
    bot.hear(issue)
    issue.labels.remove("autograd")
    bot.say(issue, "reporter", "/diagnose")
    assert len(label_calls(github)) == 1
    bot.say(issue, "reporter", TRACE)
    assert issue.labels == ["Needs Trace", "cause/known -->"]


@pytest.mark.parametrize("after_write", [False, True])
def test_an_outage_loses_neither_the_answer_nor_the_labels(bot, github, issue, after_write):
    github.fail("POST", "/labels$", after_write=after_write)
    with pytest.raises(Transient):
        bot.hear(issue)
    assert "net.py#L12" in answer(issue)
    assert [bot.hear(issue).status for _ in range(2)] == ["updated", "unchanged"]
    assert issue.labels == ["autograd", "cause/known -->"] and len(bot.analyst.requests) == 1
    bot.say(issue, "reporter", "/diagnose wrong")
    assert issue.labels == ["autograd", "needs trace"]


def test_a_refusal_is_reported_and_tried_again_on_command(bot, github, issue, caplog):
    github.refuse("POST", "/labels$", 422, "Validation Failed")
    outcome = bot.hear(issue)
    assert (outcome.status, outcome.reason) == ("posted", "labels were refused") and outcome.reason in caplog.text
    assert "net.py#L12" in answer(issue) and "GitHub refused to add `autograd`" in answer(issue)
    assert bot.hear(issue).status == "unchanged"
    bot.say(issue, "reporter", "/diagnose")
    assert len(issue.labels) == 2 and "refused" not in answer(issue)


def test_silence_labels_nothing_and_a_broken_config_removes_nothing(bot, github, repo, issue):
    configure(repo, f"{CONFIG}comment: on-command")
    bot.hear(issue)
    bot.say(issue, "reporter", "/diagnose help")
    assert not label_calls(github)
    bot.say(issue, "reporter", "/diagnose")
    configure(repo, f"{CONFIG}  typo: a")
    bot.say(issue, "reporter", "/diagnose")
    assert len(issue.labels) == 2 and "line 4: `issue_labels` has the unknown verdict `typo`" in answer(issue)


def test_check_validates_them(tmp_path):
    path = tmp_path / "config.yml"
    path.write_text(f"{CONFIG}  suspects:\n  in-report: question")
    assert check_config(path).status == "ok"
    path.write_text(f"{CONFIG}  not-detected: a")
    assert check_config(path).status == "problem" and "line 4" in check_config(path).message
