"""`/diagnose help` and `/diagnose PATH:LINE`, and what all the newer commands have in common."""

import pytest

from bot.app.answering.commands import Command
from bot.app.answering.marker import MAX_BODY, Marked, Notice, State
from bot.app.answering.policy import HELP, RUNS_PER_USER
from bot.app.answering.services import AnalysisLimit
from bot.diagnosis.named_file import files_named
from bot.source import SourceTree
from tests.github.support import ERROR, NET, NET_PATH, TITLE, answer, configure, reactions

NEWER = ["/diagnose help", "/diagnose net.py:12", "/diagnose wrong", "/diagnose undo"]


def check(bot, issue, typed):
    bot.say(issue, "reporter", f"/diagnose {typed}")
    return answer(issue).partition("<!-- inplace-doctor:check -->")[2].strip()


@pytest.mark.parametrize("command", NEWER)
def test_who_may_give_it(bot, repo, issue, command):
    repo.roles["tia"] = "triage"
    bot.hear(issue)
    issue.comment("same-here", ERROR)
    if command.endswith("undo"):
        bot.say(issue, "reporter", "/diagnose wrong")
    [ours] = issue.bot_comments
    standing, allowed = ours.body, set()
    for user in ("stranger", "same-here", "reporter", "tia"):
        comment = bot.say(issue, user, command)
        assert (reactions(comment) == ["eyes"]) == (f'"last_command":{comment.id}' in ours.body)
        allowed |= {user} if reactions(comment) == ["eyes"] else set()
        ours.body = standing
        issue.comments.remove(comment)
    assert allowed == {"reporter", "tia", *(["same-here"] if command in NEWER[:2] else [])}


@pytest.mark.parametrize("command", NEWER)
def test_it_shares_the_rate_limit(bot, issue, command):
    bot.hear(issue)
    for turn in range(RUNS_PER_USER - 1):
        issue.comment("reporter", ["/diagnose", "/diagnose help"][turn % 2])
    bot.say(issue, "reporter", command)  # it takes the last turn
    before, analyses = answer(issue).removesuffix(Notice.NOTHING_TO_UNDO).strip(), len(bot.analyst.requests)
    assert reactions(bot.say(issue, "reporter", command)) == ["confused"]
    assert answer(issue) == f"{before}\n\n{Notice.TOO_OFTEN}" and len(bot.analyst.requests) == analyses


def test_while_off_they_are_refused_and_not_saved_up(bot, issue):
    bot.hear(issue)
    before = answer(issue)
    bot.say(issue, "maintainer", "/diagnose off")
    for command in NEWER:
        assert reactions(bot.say(issue, "maintainer", command)) == ["confused"]
    assert answer(issue) == f"{before}\n\n{Notice.OFF}" and len(bot.analyst.requests) == 1
    bot.say(issue, "maintainer", "/diagnose")
    assert answer(issue) == before


def test_help_lists_every_command_below_the_answer_until_the_next_diagnosis(bot, github, issue):
    bot.hear(issue)
    before = answer(issue)
    command = bot.say(issue, "reporter", "/diagnose help")
    assert bot.hear(command).status == "unchanged"
    assert answer(issue).startswith(before) and answer(issue).endswith(HELP) and len(github.links) == 1
    assert all(f"| `/diagnose {one}`".replace(" diagnose`", "`") in HELP for one in Command)
    bot.say(issue, "reporter", "/diagnose")
    assert answer(issue) == before


def test_help_neither_diagnoses_nor_invites_a_diagnosis(bot, repo, issue):
    bot.hear(bot.say(issue, "reporter", "/diagnose help"))
    assert answer(issue).endswith(HELP) and not bot.analyst.requests
    configure(repo, "comment: on-command")
    assert bot.hear(issue, "edited").reason == "the configuration waits for a command"


def test_a_line_is_checked_against_the_report_below_the_answer(bot, repo, issue):
    bot.hear(issue)
    before = answer(issue)
    reply = check(bot, issue, "`net.py:12`")
    assert f"/blob/{repo.head}/models/net.py#L12): confirmed" in reply.splitlines()[0]
    assert "is compatible with the reported message" in reply and "+        y = y + x" in reply
    assert bot.hear(issue.comments[-1]).status == "unchanged" and len(bot.analyst.requests) == 2
    assert "not a write" in check(bot, issue, "./models/net.py:13") and "confirmed" not in answer(issue)
    bot.say(issue, "reporter", "/diagnose help")
    assert answer(issue).startswith(before) and "not a write" in answer(issue)


def test_a_line_that_fails_differently_and_one_without_a_report(bot, repo):
    other = repo.open_issue(TITLE, ERROR.replace("ReluBackward0", "TanhBackward0"))
    assert "differs from the reported message" in check(bot, other, "net.py:12")
    reply = check(bot, repo.open_issue("A question", "Is this safe?"), "net.py:12")
    assert "confirmed" in reply and "reported message" not in reply
    configure(repo, "errors: [overwritten-save]")
    leaf = repo.open_issue(TITLE, "RuntimeError: Trying to backward through the graph a second time")
    assert "leaves out `second-backward`" in check(bot, leaf, "net.py:12")
    assert all(request.line for request in bot.analyst.requests)


def test_a_line_that_was_asked_about_is_no_clue(bot, issue):
    issue.comment("reporter", "/diagnose net.py:13")
    bot.say(issue, "reporter", "/diagnose")
    assert "net.py" not in str(bot.analyst.requests[0].posts)
    assert "net.py#L12" in answer(issue) and "not a write" in answer(issue)


def test_a_link_is_checked_in_its_own_revision(bot, github, repo, issue):
    old = repo.push({"VERSION": "1"}, tag="v1")
    repo.push({"VERSION": "2"}, branch="fix/it")
    repo.push({NET_PATH: "\n" + NET})
    for ref, line in (("main", 13), (old, 12), ("v1", 12), ("fix/it", 12)):
        reply = check(bot, issue, f"{github.url}/Acme/models/blob/{ref}/{NET_PATH}#L{line}")
        assert f"/blob/{repo.resolve(ref)}/{NET_PATH}#L{line}): confirmed" in reply
        assert ("the linked revision" in reply) == (ref != "main")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("net.py:12", "can mean `models/net.py`, `old/net.py`. Give more of the path."),
        ("models/net.py:99", "`models/net.py` has 13 lines, so there is no line 99."),
        ("models/net.py:0", "there is no line 0."),
        ("README.md:1", "no Python file or notebook that was read has that path."),
        ("`@acme/all #1 <!-- x.py:3`", "**`@acme/all #1 <!\\-- x.py:3` was not checked:**"),
        ("{url}/acme/other/blob/main/train.py#L1", "no link to a file in this repository."),
        ("{url}/acme/models/blob/gone/train.py#L1", "no such branch, tag or commit."),
        ("{url}/acme/models/blob/abcdef12/train.py#L1", "no such branch, tag or commit."),
    ],
)
def test_what_cannot_be_checked_gets_a_sentence(bot, github, repo, issue, typed, said):
    repo.push({"old/net.py": NET})
    assert said in check(bot, issue, typed.format(url=github.url))


def test_a_stopped_check_leaves_the_answer(bot, issue):
    def stop(request):
        raise AnalysisLimit("it ran for over 60 s")

    bot.hear(issue)
    bot.configure(analyse=stop)
    assert check(bot, issue, "net.py:12").endswith("stopped when it ran for over 60 s.")
    assert "net.py#L12" in answer(issue)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("utils.py", ["utils.py"]),
        ("nn\\utils.py", ["src/pkg/nn/utils.py"]),
        ("/home/ann/project/src/pkg/nn/utils.py", ["src/pkg/nn/utils.py"]),
        ("/env/site-packages/pkg/nn/utils.py", ["src/pkg/nn/utils.py"]),
        ("/env/site-packages/torch/nn/utils.py", []),
        ("other/utils.py", []),
        ("tils.py", []),
        ("../utils.py", []),
    ],
)
def test_which_file_a_path_means(typed, expected):
    assert files_named(SourceTree.from_files({"utils.py": b"", "src/pkg/nn/utils.py": b""}), typed) == expected


def test_a_reply_gives_way_to_the_longest_answer():
    fitted = Marked(State(), "a" * 60_000, Notice.OFF, "b" * 10_000, HELP).fitted()
    assert len(fitted.body) <= MAX_BODY and fitted.answer == "a" * 60_000 and "does not fit" in fitted.check
