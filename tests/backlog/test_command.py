"""`backlog` and the Action's `workflow_dispatch`, as real processes with the real analysis."""

import json
import signal
import subprocess
import threading

import pytest

from tests.github.support import ERROR, FIXED_NET, NET, NET_PATH, TITLE, TRAIN, answer, configure
from tests.service.processes import COMMAND, environment, run_command
from tests.standin import COMMENT_ONLY

GATE = NET.replace("Net", "Gate").replace("torch.relu", "torch.sigmoid").replace("y += x", "y *= 2")
GATE_FILES = {"models/gate.py": GATE, "train_gate.py": TRAIN.replace("net", "gate").replace("Net", "Gate")}
GATE_ERROR = ERROR.replace("Relu", "Sigmoid")
ELSEWHERE = ERROR.replace("Relu", "Cumprod")


@pytest.fixture
def settings(github):
    return {"GITHUB_API_URL": github.api_url, "GITHUB_TOKEN": github.user_token("maintainer"), "REPLAY": "off"}


@pytest.fixture
def backlog(settings, tmp_path):
    return lambda *arguments, **changes: run_command(tmp_path, settings | changes, "backlog", *arguments)


def downloads(github):
    return [each.path.rpartition("/")[2] for each in github.traffic if "/tarball/" in each.path]


def test_a_dry_run_groups_by_cause_and_writes_nothing(backlog, github, repo):
    repo.push(GATE_FILES, tag="v1.0.0")
    repo.push({"models/gate.py": GATE.replace("y *= 2", "y = y * 2")}, tag="v1.1.0")
    repo.open_issue(TITLE, GATE_ERROR)
    repo.open_issue(TITLE, ERROR)
    repo.open_issue("Which GPU?", None)
    repo.open_issue("It crashes", "See below.", "late").comment("late", ERROR)
    repo.open_issue(TITLE, ELSEWHERE)
    repo.open_issue(TITLE, ERROR).state = "closed"
    repo.open_pull(TITLE, ERROR, "someone", "branch")

    result = backlog("acme/models", "--format", "json", "--state", "all")
    assert result.returncode == 0, result.stderr
    listed = json.loads(result.stdout)
    here, fixed = listed["causes"]
    assert [(each["number"], each["verdict"], each["cause"], each["held"]) for each in listed["issues"]] == [
        (1, "already-fixed", fixed["cause"], None),
        (2, "located", here["cause"], None),
        (4, "located", here["cause"], None),
        (5, "unlocated", None, None),
        (6, "located", here["cause"], "closed"),
    ]
    assert here["cause"] != fixed["cause"] and (listed["schema"], fixed["fixed_in"]) == (1, "v1.1.0")
    assert sorted(downloads(github)) == sorted(set(repo.tags.values()))

    rows = [" ".join(line.split()) for line in backlog("acme/models", GITHUB_TOKEN=None).stdout.splitlines()]
    assert f"#2, #4 {NET_PATH}:12 safe patch" in rows and "#5 not found no line" in rows
    assert "+ y = y + x" in rows and any(row.startswith("#1 models/gate.py:12 already fixed") for row in rows)
    assert github.writes == []


def test_posting_gives_one_comment_an_issue_and_one_pull_request_a_cause(backlog, settings, github, repo, tmp_path):
    repo.push(GATE_FILES)
    configure(repo, "pull_requests: auto\n")
    settled = [repo.open_issue(TITLE, f"{error}\nRun {n}.") for n, error in enumerate([ERROR, GATE_ERROR, ERROR])]
    unsettled = repo.open_issue(TITLE, ELSEWHERE)
    as_app = {**github.environment(), "GITHUB_TOKEN": None}

    # Interrupted while the second answer is on its way, which GitHub then stores all the same.
    ended = threading.Event()
    github.before("POST", "/issues/3/comments$", lambda: (process.send_signal(signal.SIGINT), ended.wait(60)))
    command = [*COMMAND, "backlog", "acme/models", "--post", "--format", "json"]
    process = subprocess.Popen(command, cwd=tmp_path, env=environment(settings | as_app), stdout=subprocess.PIPE)
    so_far = json.loads(process.communicate()[0])
    ended.set()
    assert process.returncode == 130
    assert [each["posted"] and each["posted"]["status"] for each in so_far["issues"]] == ["posted", None, None, None]

    github.traffic.clear()
    github.fail("POST", "/issues/2/comments$", after_write=True)
    result = backlog("acme/models", "--post", RETRY_SECONDS=0.01, **as_app)
    assert result.returncode == 0, result.stderr
    assert [[each.author for each in issue.comments] for issue in settled] == [[github.app.login]] * 3
    assert unsettled.comments == [] and len(downloads(github)) == 1
    first, second = repo.pulls
    assert all(f"#{first.number}" in answer(issue) for issue in settled[::2])
    assert f"#{second.number}" in answer(settled[1])

    # Neither a repeat nor another account adds anything.
    github.traffic.clear()
    assert "left 3 as they were" in backlog("acme/models", "--post", **as_app).stderr
    assert "under another account): #1, #2, #3" in " ".join(backlog("acme/models", "--post").stdout.split())
    assert github.writes == []


def test_a_pasted_marker_holds_nothing_back_and_a_moved_branch_gets_no_unsettled_answer(backlog, github, repo):
    forged, overtaken = repo.open_issue(TITLE, ERROR), repo.open_issue(TITLE, ERROR)
    forged.comment("stranger", '<!-- inplace-doctor:v1 {"off":"collaborator"} -->')
    github.before("GET", "/issues/2$", lambda: repo.push({NET_PATH: FIXED_NET}))
    result = backlog("acme/models", "--post")
    assert [comment.author for comment in forged.comments] == ["stranger", "maintainer"]
    assert overtaken.comments == [] and "Not answered" in result.stderr


def test_each_refusal_names_its_cause(backlog, github, repo):
    def refusal(*arguments, **changes):
        result = backlog(*arguments, **changes)
        assert result.stdout == "" and "Traceback" not in result.stderr
        return result.returncode, result.stderr

    assert refusal("acme/nothing") == (2, "error: acme/nothing does not exist, or the token cannot see it.\n")
    assert "--post needs GITHUB_TOKEN" in refusal("acme/models", "--post", GITHUB_TOKEN=None)[1]
    repo.installation.removed = True
    assert "not installed on acme/models" in refusal("acme/models", GITHUB_TOKEN=None, **github.environment())[1]
    github.rate_limit(wait=3000, primary=True)
    assert "Set GITHUB_TOKEN" in refusal("acme/models", GITHUB_TOKEN=None)[1]


def test_a_checkouts_env_file_cannot_redirect_the_token(backlog, repo, tmp_path):
    (tmp_path / ".env").write_text("APP_ID=1\nANALYSIS_SECONDS=never\n")
    assert "No report" in backlog("acme/models").stdout


def test_the_action_writes_the_table_as_its_summary_and_posts_only_when_asked(settings, github, repo, tmp_path):
    issue = repo.open_issue("::error::" + TITLE, ERROR)

    def dispatch(permissions, **inputs):
        (tmp_path / "event.json").write_text(json.dumps({"inputs": inputs, "repository": {"full_name": "acme/models"}}))
        (summary := tmp_path / "summary.md").write_text("")
        workflow = {"GITHUB_TOKEN": github.actions_token(repo, permissions), "GITHUB_STEP_SUMMARY": summary}
        result = run_command(tmp_path, settings | workflow, "receive", "--event", "workflow_dispatch", "event.json")
        assert "::error::" not in result.stdout + result.stderr
        return result, summary.read_text()

    result, summary = dispatch({**COMMENT_ONLY, "issues": "read"}, post="false")
    assert (result.returncode, github.writes) == (0, [])
    assert f"| [#1]({github.url}/acme/models/issues/1) | [`{NET_PATH}:12`](" in summary
    assert "+        y = y + x" in summary and "dry run" in summary

    result, summary = dispatch({**COMMENT_ONLY, "issues": "read"}, post="true")
    assert result.returncode == 1 and "issues: write" in result.stderr and "stopped early" in summary
    result, summary = dispatch(COMMENT_ONLY, post=True)
    assert result.returncode == 0 and "Posted 1 answer" in summary
    assert [comment.author for comment in issue.comments] == ["github-actions[bot]"]
    assert dispatch(COMMENT_ONLY, post="yes please")[0].returncode == 2
