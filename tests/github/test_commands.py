import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.answering.commands import Command, named_line, named_suspect, read_command
from bot.app.answering.marker import Notice
from bot.app.answering.policy import RUNS_PER_ISSUE, RUNS_PER_USER
from bot.render.escape import fence
from tests.github.support import ERROR, NET, NET_PATH, TITLE, answer, reactions


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("/diagnose", Command.DIAGNOSE),
        ("  /Diagnose FIX please", Command.FIX),
        ("/diagnose off.", Command.OFF),
        ("/diagnose help", Command.HELP),
        ("/diagnose --help", Command.HELP),
        ("/diagnose Help, please?", Command.HELP),
        ("/diagnose help?", Command.HELP),
        ("/diagnose wrong, it is elsewhere", Command.WRONG),
        ("/diagnose undo", Command.UNDO),
        ("/diagnose please", Command.DIAGNOSE),
        ("/diagnose help me with this", Command.DIAGNOSE),
        ("/diagnose wrongly", Command.DIAGNOSE),
        ("/diagnose `wrong`", Command.DIAGNOSE),
        ("/diagnose train.py fails at 12:30", Command.DIAGNOSE),
        ("/diagnose 1.10:2", Command.DIAGNOSE),
        ("/diagnose http://logs.example:8080/run", Command.DIAGNOSE),
        ("/diagnose\nnet.py:12", Command.DIAGNOSE),
        ("/diagnose offline", Command.DIAGNOSE),
        ("/diagnose\nfix the docs too", Command.DIAGNOSE),
        ("Thanks!\r\n/diagnose fix\r\n", Command.FIX),
        ("> quoted\n\n/diagnose fix", Command.FIX),
        ("/diagnose\n--------------\nRuntimeError", Command.DIAGNOSE),
        ("/diagnose\n```\n/diagnose off\n```", Command.DIAGNOSE),
        ("a stray ` here\n/diagnose", Command.DIAGNOSE),
        ("use `<pre>` for it\n/diagnose", Command.DIAGNOSE),
        ("<details>log</details>\n/diagnose", Command.DIAGNOSE),
        ("<pre>\nlog\n</pre>\n\n/diagnose", Command.DIAGNOSE),
    ],
)
def test_a_command(body, command):
    assert read_command(body) is command


@pytest.mark.parametrize(
    "body",
    [
        "try /diagnose fix",
        "/diagnoses",
        "/diagnose/run.py",
        "/diagnose.py failed",
        "> /diagnose fix",
        "> she wrote\n/diagnose fix",
        "- > /diagnose fix",
        "- /diagnose fix",
        "# /diagnose fix",
        "`/diagnose fix`",
        "`x`/diagnose fix",
        "see `this\n/diagnose fix\nspan`",
        "    /diagnose fix",
        "```\n/diagnose fix\n```",
        "~~~\n/diagnose fix",
        "````\n```\n/diagnose fix\n```\n````",
        "1. step\n   ```\n   /diagnose fix\n   ```",
        "<!--\n/diagnose fix\n-->",
        "<pre>\n\n/diagnose fix\n</pre>",
        "<blockquote>\n\n/diagnose fix\n\n</blockquote>",
        "line\u2028/diagnose fix",
    ],
)
def test_not_a_command(body):
    assert read_command(body) is None


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("a/net.py:12", "a/net.py"),
        ("net.py:12:5, I think", "net.py"),
        ("`./a b/net.py:12`?", "./a b/net.py"),
        ("`net.py`:12", "net.py"),
        ("net.py#L12-L14", "net.py"),
        ("net.py line 12", "net.py"),
        ('"C:\\x\\net.py", line 12, in forward', "C:\\x\\net.py"),
        ("https://h.example/o/r/blob/x/a%20b.ipynb?plain=1#L12C3-L13", "https://h.example/o/r/blob/x/a b.ipynb"),
        ("<https://h.example/o/r/blob/x/net.py#L12>", "https://h.example/o/r/blob/x/net.py"),
        ("[`net.py:9`](https://h.example/o/r/blob/x/net.py#L12)", "https://h.example/o/r/blob/x/net.py"),
    ],
)
def test_a_named_line(typed, path):
    body = f"See `this`:\n/diagnose {typed}\nThanks"
    assert read_command(body) is Command.LINE and named_line(body) == (path, 12)


def test_a_named_suspect():
    rests = ("", " 2", " suspect 3, I checked", " #2.", " 2 times now", " 1.10 is fine")
    assert [named_suspect(f"/diagnose wrong{rest}") for rest in rests] == [1, 2, 3, 2, 1, 1]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(["/diagnose fix", "\n", "\n\n", "```", "~~~", "`", "> ", " ", "</pre>", "-->", "a"])))
def test_quoting_or_fencing_any_text_disarms_it(parts):
    text = "".join(parts)
    assert read_command("\n".join(f"> {line}" for line in text.split("\n"))) is None
    assert read_command(fence(text)) is None
    assert read_command(f"/diagnose off\n\n{text}") is Command.OFF


def test_diagnose_reacts_first_and_updates_the_one_comment(bot, github, repo, issue):
    bot.hear(issue)
    repo.push({NET_PATH: "\n" + NET})
    command, seen = issue.comment("reporter", "/diagnose"), []
    github.before("GET", "/tarball/", lambda: seen.extend(reactions(command)))
    assert bot.hear(command).status == "updated"
    assert seen == ["eyes"] and "net.py#L13" in answer(issue)


@pytest.mark.parametrize(
    ("role", "body", "reaction"),
    [
        (None, "/diagnose", "confused"),
        (None, f"/diagnose\n{ERROR}", "eyes"),
        (None, f"/diagnose off\n{ERROR}", "confused"),
        ("triage", "/diagnose", "eyes"),
        ("triage", "/diagnose off", "+1"),
        ("triage", "/diagnose fix", "confused"),
        ("maintain", "/diagnose fix", "eyes"),
        ("admin", "/diagnose fix", "eyes"),
    ],
)
def test_who_may_command(bot, repo, issue, role, body, reaction):
    repo.roles = {"ann": role} if role else {}
    assert reactions(bot.say(issue, "ann", body)) == [reaction]
    assert len(issue.bot_comments) == (reaction != "confused")
    assert len(repo.pulls) == (role in ("maintain", "admin"))


def test_the_author_is_told_that_fix_needs_write_permission(bot, repo, issue):
    bot.hear(issue)
    before = answer(issue)
    bot.say(issue, "reporter", "/diagnose fix")
    assert answer(issue) == f"{before}\n\n{Notice.FIX_NEEDS_WRITE}" and not repo.pulls


def test_a_quoted_command_does_nothing(bot, github, issue):
    bot.hear(issue)
    bot.say(issue, "maintainer", "> /diagnose fix\n\nNot yet.")
    assert len(github.writes) == 1


def test_a_screenshot_gets_told_what_to_paste_and_then_an_answer(bot, github, repo):
    issue = repo.open_issue(TITLE, "![image](https://example.com/shot.png)")
    command = bot.say(issue, "reporter", "/diagnose")
    assert "screenshots cannot be read" in answer(issue) and not github.links
    command.body += f"\n```\n{ERROR}\n```"
    bot.hear(command, "edited")
    assert "net.py#L12" in answer(issue)


def test_off_keeps_the_answer_and_stops_everything_until_diagnose(bot, repo, issue):
    bot.hear(issue)
    before = answer(issue)
    bot.say(issue, "reporter", "/diagnose off")
    repo.push({NET_PATH: "\n" + NET})
    issue.body += " Edited."
    assert bot.hear(issue, "edited").reason == "turned off"
    assert reactions(bot.say(issue, "ann", f"/diagnose\n{ERROR}")) == ["confused"]
    assert answer(issue) == f"{before}\n\n{Notice.OFF}"
    bot.say(issue, "reporter", "/diagnose")
    assert "net.py#L13" in answer(issue) and Notice.OFF not in answer(issue)


def test_the_author_cannot_undo_a_maintainers_off(bot, issue):
    for author, body in [("maintainer", "/diagnose off"), ("reporter", "/diagnose off"), ("reporter", "/diagnose")]:
        bot.say(issue, author, body)
    assert answer(issue) == Notice.OFF


def test_off_outlives_the_deletion_of_either_comment(bot, issue):
    off = bot.say(issue, "maintainer", "/diagnose off")
    issue.comments = [off]
    bot.hear(issue, "edited")
    issue.comments.remove(off)
    bot.hear(issue, "edited")
    assert answer(issue) == Notice.OFF


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 1, 0)], ids=str)
def test_events_in_any_order_and_twice_end_the_same(bot, repo, issue, order):
    subjects = [issue, issue.comment("maintainer", "/diagnose off"), issue.comment("maintainer", "/diagnose fix")]
    jobs = [bot.job(subject) for subject in subjects]
    for index in order * 2:
        bot.run(jobs[index])
    assert "Pull request #2" in answer(issue) and Notice.OFF not in answer(issue)
    assert len(repo.pulls) == 1 and issue.bot_comments[0].edits == 0


def test_a_command_from_long_before_the_installation_is_not_carried_out(bot, repo, issue):
    issue.comment("maintainer", "/diagnose fix").created_at -= 30 * 24 * 3600
    assert bot.hear(issue, "edited").status == "posted"
    assert not repo.pulls


def test_a_users_rate_limit_survives_deletions_and_ends_after_an_hour(bot, issue):
    for _ in range(RUNS_PER_USER):
        command = bot.say(issue, "reporter", "/diagnose")
        bot.hear(command)  # a redelivery costs no turn
        assert reactions(command) == ["eyes"]
        issue.comments.remove(command)
    assert reactions(bot.say(issue, "reporter", "/diagnose")) == ["confused"]
    assert answer(issue).endswith(Notice.TOO_OFTEN) and len(bot.analyst.requests) == RUNS_PER_USER
    later = issue.comment("reporter", "/diagnose")
    later.created_at += 3601
    bot.hear(later)
    assert reactions(later) == ["eyes"] and Notice.TOO_OFTEN not in answer(issue)


def test_a_maintainer_who_tried_the_other_commands_can_still_ask_for_the_fix(bot, repo, issue):
    for login in ("reporter", "maintainer"):
        given = [reactions(bot.say(issue, login, "/diagnose help")) for _ in range(RUNS_PER_USER + 1)]
        assert given == [["eyes"]] * RUNS_PER_USER + [["confused"]]
    assert reactions(bot.say(issue, "reporter", "/diagnose")) == ["confused"]
    assert reactions(bot.say(issue, "maintainer", "/diagnose fix")) == ["eyes"] and len(repo.pulls) == 1


def test_an_issues_rate_limit_does_not_stop_maintainers(bot, repo, issue):
    for number in range(RUNS_PER_ISSUE):
        issue.comment(f"user{number}", f"/diagnose\n{ERROR}")
    assert reactions(bot.say(issue, "reporter", "/diagnose")) == ["confused"]
    bot.say(issue, "maintainer", "/diagnose fix")
    assert len(repo.pulls) == 1


def test_a_flood_of_long_comments_is_not_all_parsed_and_hides_no_new_command(bot, issue):
    flood = [issue.comment("ann", f"/diagnose {number}".ljust(65_536)) for number in range(10)]
    read_command.cache_clear()
    assert reactions(bot.say(issue, "reporter", "/diagnose")) == ["eyes"]
    assert read_command.cache_info().misses == 5 and not any(comment.reactions for comment in flood)
