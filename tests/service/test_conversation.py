"""From an answer with no line to the line, by pasting: real processes, real curl and real torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.github.support import ERROR, NET, NET_PATH, TITLE, TRAIN
from tests.service.conftest import answer_to
from tests.service.processes import ROOT, environment

# Reading cannot tell what this line does.
FILES = {NET_PATH: NET.replace("y += x", 'getattr(y, open("op.txt").read())(x)'), "fit.py": TRAIN, "op.txt": "add_"}
REPORT = f"`python fit.py --seed 3` gives\n```\n{ERROR}\n```"


def paste(comment, folder):
    """Runs the comment's one command in the reporter's checkout, and returns the block that it prints."""
    [command] = re.findall(r"```sh\n(.*)\n```", comment.body)
    assert command.endswith(" -- python fit.py --seed 3")
    for path, text in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(command, shell=True, cwd=folder, env={"PATH": search_path}, capture_output=True, text=True)
    assert "paste this block" in result.stderr, result.stderr
    return result.stderr.partition("into the issue:")[2]


def test_the_app_links_its_own_tracer_and_counts_a_wrong_once(app, github):
    server = app.serve()
    issue = github.add_repository("acme/models", FILES).open_issue(TITLE, REPORT)
    github.deliver(github.event(issue))
    comment = answer_to(issue)
    assert f"'{server.url}/trace.py'" in comment.body
    github.deliver(github.event(issue.comment("reporter", paste(comment, app.folder / "checkout"))))
    assert "located" in server.wait_for("job done", count=2)["detail"] and "net.py#L12) overwrites" in comment.body

    github.fail("PATCH", "/comments/", after_write=True)
    wrong = issue.comment("reporter", "/diagnose wrong")
    for subject in (wrong, wrong, issue.comment("reporter", "/diagnose net.py:11")):
        github.deliver(github.event(subject))
    server.wait_for("job done", count=5)
    assert "Withdrawn after" in comment.body and "**Checked [`models/net.py:11`]" in comment.body
    assert server.metric("withdrawals_total") == server.metric("withdrawals_total", verdict="located") == 1


def test_the_action_links_the_tracer_at_its_own_ref(app, github):
    action = github.add_repository("tools/doctor", {"bot/trace/agent.py": (ROOT / "bot/trace/agent.py").read_bytes()})
    repo = github.add_repository("acme/models", FILES)
    issue = repo.open_issue(TITLE, REPORT)
    [step] = [
        one
        for one in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
        if "ACTION_REF" in one.get("env", {})
    ]
    contexts = {
        "${{ inputs.token }}": github.actions_token(repo),
        "${{ github.action_repository }}": action.full_name,
        "${{ github.action_ref }}": action.head,
    }
    (app.folder / "inplace-doctor-venv").symlink_to(sys.prefix)
    (app.folder / "event.json").write_bytes(github.event(issue, installed=False).body)
    runner = {
        **{name: contexts.get(value, "") for name, value in step["env"].items()},
        "GITHUB_API_URL": github.api_url,
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_EVENT_NAME": "issues",
        "GITHUB_EVENT_PATH": "event.json",
        "REPLAY": "off",
    }
    subprocess.run(["bash", "-ec", step["run"]], cwd=app.folder, env=environment(runner), check=True)
    assert f"/tools/doctor/raw/{action.head}/" in answer_to(issue).body
    assert f"{NET_PATH}:12 in forward" in paste(answer_to(issue), app.folder / "checkout")
