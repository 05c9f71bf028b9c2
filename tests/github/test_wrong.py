"""`/diagnose wrong` and `/diagnose undo`."""

import re
from dataclasses import replace

import pytest

from bot.app.answering.marker import Marked, Notice, State
from bot.app.answering.services import analyse_here
from bot.app.answering.withdrawals import standing_blames
from bot.app.backlog.survey import survey
from bot.doctor import diagnose
from bot.github import Transient
from bot.github.connect import connect
from bot.render.markdown import render_comment
from bot.report import parse_report
from bot.source import SourceTree
from tests.github.support import ERROR, FIXED_NET, NET, NET_PATH, TITLE, TRACE, TRAIN, answer, configure, reactions
from tests.render.samples import FINDING, in_every_verdict, permalink

# It fits the message too, but `train.py` does not use it.
OTHER = NET.replace("Net", "Gate").replace("y += x", "y *= x.sum()")
REPORT = f"`python train.py` gives\n```\n{ERROR}\n```"


def blamed(issue):
    claims = [line for line in answer(issue).splitlines() if line.startswith("**") and "overwrite" in line]
    return [re.search(r"\[`(.+?)`\]", claim)[1] for claim in claims if "](" in claim]


def diagnosis_of(files, text=REPORT, withdrawn=()):
    tree = SourceTree.from_files({path: code.encode() for path, code in files.items()})
    return diagnose(parse_report(text), tree, withdrawn=withdrawn)


@pytest.fixture
def rivals(bot, repo):
    bot.configure(analyse=analyse_here)
    repo.push({"models/gate.py": OTHER})
    issue = repo.open_issue(TITLE, REPORT)
    assert bot.hear(issue).verdict == "located" and blamed(issue) == ["models/net.py:12"]
    return issue


def test_the_next_candidate_is_only_a_suspect_and_gets_no_pull_request(bot, repo, rivals):
    configure(repo, "pull_requests: auto")
    command = rivals.comment("reporter", "/diagnose wrong")
    outcome = bot.hear(command)
    assert (outcome.verdict, outcome.withdrawals) == ("suspects", ((command.id, "located"),))
    assert answer(rivals).startswith("Withdrawn after `/diagnose wrong`: `models/net.py:12`.")
    assert blamed(rivals) == ["models/gate.py:12"] and "/diagnose fix" not in answer(rivals)

    repo.push({NET_PATH: "# Moved.\n\n" + NET.replace("y += x", "y+=x  # residual")})
    bot.say(rivals, "maintainer", "/diagnose fix")
    assert "`models/net.py:14`." in answer(rivals) and blamed(rivals) == ["models/gate.py:12"] and not repo.pulls

    assert bot.hear(rivals.comment("reporter", "/diagnose wrong")).verdict == "unlocated"
    assert "**No other line" in answer(rivals) and "inplace_trace.py" in answer(rivals)
    bot.say(rivals, "reporter", "/diagnose undo")
    assert blamed(rivals) == ["models/gate.py:12"]
    bot.say(rivals, "reporter", "/diagnose undo")
    assert blamed(rivals) == ["models/net.py:14"] and "Withdrawn" not in answer(rivals)


def test_a_suspect_is_withdrawn_by_its_number(bot, repo, issue):
    bot.configure(analyse=analyse_here)
    repo.push({"train.py": None, "models/gate.py": OTHER})
    assert bot.hear(issue).verdict == "suspects"
    first, _ = blamed(issue)
    assert reactions(bot.say(issue, "reporter", "/diagnose wrong 3")) == ["confused"]
    assert answer(issue).endswith(Notice.NO_SUCH_SUSPECT) and len(blamed(issue)) == 2
    assert bot.hear(issue.comment("reporter", "/diagnose wrong 2")).verdict == "suspects"
    assert blamed(issue) == [first]


def test_a_trace_settles_another_line_but_does_not_bring_the_withdrawn_one_back(bot, rivals):
    bot.say(rivals, "reporter", "/diagnose wrong")
    assert bot.hear(rivals.comment("reporter", TRACE)).verdict != "located"
    assert "models/net.py:12" not in blamed(rivals) and "does not bring a withdrawn line back" in answer(rivals)
    assert bot.hear(rivals.comment("reporter", TRACE.replace("net.py", "gate.py"))).verdict == "located"
    assert blamed(rivals) == ["models/gate.py:12"]


def test_the_same_statement_twice_in_a_function_is_two_lines():
    twice = NET.replace("        return y", "        y = torch.relu(self.fc(y))\n        y += x\n        return y")
    files = {NET_PATH: twice, "train.py": TRAIN}
    [first] = diagnosis_of(files).findings
    [second] = diagnosis_of(files, withdrawn=[first.line_id]).findings
    assert {first.write.line, second.write.line} == {12, 14}
    files[NET_PATH] = "def other(y, x):\n        y += x\n" + twice
    assert [place.line for place in diagnosis_of(files, withdrawn=[first.line_id]).withdrawn] == [first.write.line + 2]


def test_a_withdrawal_weakens_no_answer_that_did_not_need_it():
    [finding] = diagnosis_of({NET_PATH: NET, "train.py": TRAIN}).findings
    files = {NET_PATH: NET, "models/gate.py": OTHER.replace("relu", "tanh")}
    found = diagnosis_of(files, ERROR.replace("Relu", "Tanh"), [finding.line_id])
    assert found.verdict == "located" and found.findings[0].write.path == "models/gate.py"


LEAF = """Traceback (most recent call last):
  File "step.py", line 2, in update
    w -= 1
RuntimeError: a leaf Variable that requires grad is being used in an in-place operation."""
PACKAGED = TRACE.replace("models/net.py:12 in forward", "train.py:6 in <module>\n  site-packages/blocks/a.py:7 in f")


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({}, f"```python\n{NET}\nNet()(torch.ones(8, 16)).sum().backward()\n```\n{ERROR}"),
        ({"step.py": "def update(w):\n    w -= 1\n"}, LEAF),
        ({NET_PATH: FIXED_NET, "train.py": TRAIN}, PACKAGED),
    ],
    ids=["pasted", "traceback", "package"],
)
def test_every_kind_of_finding_can_be_withdrawn(files, text):
    before = diagnosis_of(files, text)
    finding = before.pasted.finding if before.pasted else before.findings[0]
    after = diagnosis_of(files, text, [finding.line_id])
    assert before.verdict in ("located", "in-report") and not after.limits and after.pasted is None
    assert finding.line_id not in [one.line_id for one in after.findings]
    assert [(one.path, one.line) for one in after.withdrawn] == [(finding.write.path, finding.write.line)]


def test_already_fixed_can_be_withdrawn(bot, repo, issue):
    repo.push({"VERSION": "1"}, tag="v1.0.0")
    repo.push({NET_PATH: FIXED_NET}, tag="v1.1.0")
    assert bot.hear(issue).verdict == "already-fixed"
    assert bot.hear(issue.comment("reporter", "/diagnose wrong")).verdict == "unlocated"
    assert "1 line that was blamed" in answer(issue)


def test_an_open_pull_request_is_named_and_left_alone(bot, repo, issue):
    bot.say(issue, "maintainer", "/diagnose fix")
    bot.say(issue, "reporter", "/diagnose wrong")
    [opened] = repo.pulls
    assert "#2 was opened for a withdrawn line and is still open" in answer(issue) and opened.state == "open"
    assert "has the fix" not in answer(issue) and '"cause"' not in issue.bot_comments[0].body
    opened.state = "closed"
    bot.say(issue, "reporter", "/diagnose")
    assert "#2" not in answer(issue)


def test_wrong_during_the_analysis_stops_the_pull_request(bot, github, repo, issue):
    bot.hear(issue)
    github.before("GET", "/tarball/", lambda: issue.comment("reporter", "/diagnose wrong"))
    bot.say(issue, "maintainer", "/diagnose fix")
    assert not repo.pulls and len(repo.branches) == 1 and not blamed(issue)


@pytest.mark.parametrize("after_write", [False, True])
def test_retries_redeliveries_and_a_second_voice_withdraw_one_line(bot, github, rivals, after_write):
    commands = [rivals.comment(user, "/diagnose wrong") for user in ("reporter", "maintainer")]
    github.fail("PATCH", "/comments/", after_write=after_write)
    with pytest.raises(Transient):
        bot.hear(commands[0])
    assert {bot.hear(command).withdrawals for command in commands * 2} == {((commands[0].id, "located"),)}
    assert blamed(rivals) == ["models/gate.py:12"] and rivals.bot_comments[0].edits == 1
    bot.say(rivals, "reporter", "/diagnose undo")
    assert answer(rivals).endswith(Notice.UNDO_OUTRANKED) and blamed(rivals) == ["models/gate.py:12"]


def test_without_a_line_it_changes_nothing_then_or_later(bot, issue):
    bot.analyst.needs_trace = True
    assert reactions(bot.say(issue, "reporter", "/diagnose wrong")) == ["confused"] and not issue.bot_comments
    bot.hear(issue)
    before = answer(issue)
    bot.say(issue, "reporter", "/diagnose wrong")
    assert answer(issue) == f"{before}\n\n{Notice.NO_LINE}" and len(bot.analyst.requests) == 1
    bot.say(issue, "reporter", TRACE)
    assert bot.hear(issue.comments[2]).withdrawals == () and blamed(issue) == ["models/net.py:12"]


def test_wrong_and_off_together_leave_no_blame(bot, issue):
    bot.hear(issue)
    issue.comment("reporter", "/diagnose wrong")
    bot.say(issue, "reporter", "/diagnose off")
    assert answer(issue).startswith("Withdrawn") and answer(issue).endswith(Notice.OFF) and not blamed(issue)
    bot.say(issue, "reporter", "/diagnose")
    assert not blamed(issue) and "No other line" in answer(issue)


def test_an_answer_of_the_first_release_can_be_withdrawn(bot, github, repo, issue):
    commit, link = repo.head, f"{github.url}/acme/models/blob/{repo.head}/{NET_PATH}"
    issue.comment(
        "inplace-doctor[bot]",
        f'<!-- inplace-doctor:v1 {{"runs":[[1,2]],"evidence":"9f2c","commit":"{commit}","cause":"abc123"}} -->\n\n'
        f"**[`{NET_PATH}:12`]({link}#L12) overwrites a tensor that [`{NET_PATH}:11`]({link}#L11) saved.**",
    )
    repo.push({NET_PATH: "\n" + NET})
    repo.push({NET_PATH: FIXED_NET}, branch="inplace-doctor/abc123")
    repo.open_pull("Fix", "", "inplace-doctor[bot]", "inplace-doctor/abc123")
    bot.say(issue, "reporter", "/diagnose wrong")
    assert "`models/net.py:13`." in answer(issue) and "#2 was opened" in answer(issue) and not blamed(issue)


@pytest.mark.parametrize("verdict", in_every_verdict())
def test_the_blamed_lines_are_found_in_any_answer_whose_marker_lacks_them(verdict):
    diagnosis = in_every_verdict(replace(FINDING, line_id="abc", if_called="Block"))[verdict]
    old = Marked(State(), render_comment(diagnosis, permalink))
    expected = {"unlocated": 0, "suspects": 3}.get(verdict, 1)
    assert [blame.line_id for blame in standing_blames(old, lambda commit: diagnosis)] == ["abc"] * expected


def test_the_backlog_keeps_a_withdrawn_line_out(bot, github, repo, issue):
    bot.hear(issue)
    bot.say(issue, "reporter", "/diagnose wrong")
    with connect(bot.services.credentials, repo.id, repo.full_name, repo.installation.id, 0) as repository:
        backlog = survey(repository, "open", bot.services, lambda call: call(), lambda *step: None)
    assert [entry.diagnosis.verdict for entry in backlog.entries] == ["unlocated"] and not backlog.causes


def test_rows_that_make_no_sense_are_dropped_from_the_marker(bot, issue):
    rows = '{"withdrawn":[["a","b","new","author",1],["a","../b","located","author",1],7],"labels":[["..","stale"]]}'
    issue.comment("inplace-doctor[bot]", f"<!-- inplace-doctor:v1 {rows} -->\n\nOld")
    assert bot.hear(issue).withdrawals == () and blamed(issue) == ["models/net.py:12"]
