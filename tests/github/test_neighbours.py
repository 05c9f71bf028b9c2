"""The errors beside the overwritten save, on GitHub."""

import re
from dataclasses import replace

import pytest
import yaml

from bot.app.answering.config import ConfigError, parse_config
from bot.app.answering.pull_requests import cause_of
from bot.app.answering.services import AnalysisLimit, analyse_here
from bot.model.kinds import Error
from bot.report.wordings import WORDINGS
from bot.rulebook.rules import load_rules
from tests.github.support import ERROR, TITLE, answer, configure
from tests.github.test_end_to_end import yaml_blocks
from tests.render.samples import FINDING

LEAF = "RuntimeError: a view of a leaf Variable that requires grad is being used in an in-place operation."
SECOND = "RuntimeError: Trying to backward through the graph a second time"


def test_without_a_line_it_speaks_only_when_asked(bot, repo):
    issue = repo.open_issue(TITLE, LEAF)
    outcome = bot.hear(issue)
    assert outcome.status == "posted" and outcome.error == "leaf-write"
    bot.analyst.needs_trace = True
    issue = repo.open_issue(TITLE, LEAF)
    assert bot.hear(issue).status == bot.hear(issue, "reopened").status == "silent"
    bot.say(issue, issue.author, f"Again:\n{LEAF}")
    assert not issue.bot_comments
    bot.say(issue, issue.author, "/diagnose")
    assert "`leaf-write`" in answer(issue) and "downgrad" not in answer(issue)
    bot.say(issue, issue.author, f"I tried downgrading torch.\n\n{LEAF}")
    assert "a downgrade is no cure" in answer(issue)


def test_a_later_log_that_settles_nothing_leaves_the_answer(bot, repo):
    issue = repo.open_issue(TITLE, LEAF)
    bot.hear(issue)
    before, bot.analyst.needs_trace = answer(issue), True
    bot.say(issue, issue.author, f"Again:\n{LEAF}")
    assert answer(issue) == before


def test_a_stopped_analysis_is_mentioned_only_when_asked(bot, repo):
    def stop(request):
        raise AnalysisLimit("it ran for over 60 s")

    bot.configure(analyse=stop)
    issue = repo.open_issue(TITLE, SECOND)
    assert bot.hear(issue).status == "silent"
    bot.say(issue, "maintainer", "/diagnose")
    assert "could not be diagnosed" in answer(issue)


@pytest.mark.parametrize(("body", "name"), [(ERROR, "overwritten-save"), (LEAF, "leaf-write")])
def test_an_excluded_error_gets_only_a_reason_and_no_download(bot, repo, body, name):
    archives = []
    bot.configure(analyse=lambda request: archives.append(request.archive) or analyse_here(request))
    configure(repo, "errors: [second-backward]")
    issue = repo.open_issue(TITLE, body)
    assert bot.hear(issue).reason == "the configuration leaves this error out"
    bot.say(issue, "maintainer", "/diagnose fix")
    assert answer(issue).endswith(f"leaves out `{name}`.") and not repo.pulls and not any(archives)


def test_the_errors_key():
    assert parse_config("errors: leaf-write").errors == {Error.LEAF_WRITE}
    assert parse_config("errors:").errors == parse_config("comment: always").errors == set(Error)
    with pytest.raises(ConfigError, match="line 3: `errors` has the unknown name `leaf_write`; the errors are over"):
        parse_config("errors:\n  - view-write\n  - leaf_write")
    with pytest.raises(ConfigError, match="at least one"):
        parse_config("errors: []")


@pytest.mark.parametrize("error", list(WORDINGS))
def test_the_pull_request_fits_the_error(bot, repo, error):
    rule = next(rule for rule in load_rules().values() if rule.kind.error is error)
    bot.analyst.finding = {"error": error, "rule": rule.id, "saved_at": None}
    issue = repo.open_issue(TITLE, f"RuntimeError: {WORDINGS[error].phrases[0].text}")
    bot.say(issue, "maintainer", "/diagnose fix")
    [opened] = repo.pulls
    assert "modification" not in opened.title and opened.title.endswith(" in net.py")
    assert f"`{error}`" in opened.body and "modified by" not in opened.body and "stay the same" not in opened.body


def test_each_error_on_a_line_is_a_cause_of_its_own():
    assert len({cause_of(replace(FINDING, error=error)) for error in Error}) == len(Error)


def test_a_release_that_has_the_fix_is_named(bot, repo):
    bot.configure(analyse=analyse_here)
    rule = load_rules()["state-keeps-freed-graph"]
    repo.push({"train.py": rule.broken}, tag="v1.0.0")
    repo.push({"train.py": rule.fixed}, tag="v1.0.1")
    issue = repo.open_issue(TITLE, f"`python train.py` gives\n```\n{SECOND}\n```")
    assert bot.hear(issue).verdict == "already-fixed"
    assert "v1.0.1" in answer(issue) and "`second-backward`" in answer(issue)


def test_the_sample_workflow_lets_every_wording_through():
    condition = yaml.safe_load(yaml_blocks("action.md")[0])["jobs"]["diagnose"]["if"].lower()
    in_body, in_title = (re.findall(rf"issue\.{part}, '(.+?)'", condition) for part in ("body", "title"))
    for family in WORDINGS.values():
        assert any(word in family.phrases[0].text.lower() for word in in_title)
        for phrase in family.phrases:
            assert not phrase.stands_alone or any(word in phrase.text.lower() for word in in_body), phrase
