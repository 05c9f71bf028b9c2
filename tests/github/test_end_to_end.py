"""The real analysis behind the handler, with real torch as the judge of the pull request."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from bot.app.answering.config import parse_config
from bot.app.answering.services import AnalysisRequest, analyse_here
from tests.github.support import ERROR, FIXED_NET, NET, NET_PATH, TITLE, answer
from tests.standin import WITH_PULL_REQUESTS

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def real_analysis(bot):
    bot.configure(analyse=analyse_here)


def gradient(source):
    namespace = {}
    exec(source, namespace)
    torch.manual_seed(0)
    net = namespace["Net"]()
    net(torch.randn(8, 16)).square().sum().backward()
    return net.fc.weight.grad


def yaml_blocks(page):
    return re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_from_torchs_own_message_to_a_pull_request_that_trains(bot, repo):
    with pytest.raises(RuntimeError, match="inplace operation") as caught:
        gradient(NET)
    issue = repo.open_issue(TITLE, f"`python train.py` gives\n```\nRuntimeError: {caught.value}\n```")
    assert bot.hear(issue).verdict == "located"
    assert f"/blob/{repo.head}/models/net.py#L12" in answer(issue)
    bot.say(issue, "maintainer", "/diagnose fix")
    [opened] = repo.pulls
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        expected = gradient(NET)
    assert torch.equal(gradient(repo.files(opened.pull.head)[NET_PATH][1]), expected)


def test_a_line_that_nothing_in_the_report_points_to_is_hedged_and_closes_no_issue(bot, repo):
    script = "import torch\ny = torch.ones(3, requires_grad=True).exp()\ny += 1\ny.sum().backward()\n"
    repo.push({NET_PATH: FIXED_NET, "demo.py": script, ".github/inplace-doctor.yml": "pull_requests: auto\n"})
    phrase = "one of the variables needed for gradient computation has been modified by an inplace operation"
    issue = repo.open_issue("It crashes", phrase)
    bot.hear(issue)
    assert "demo.py#L3" in answer(issue) and "yours may be another" in answer(issue) and not repo.pulls
    bot.say(issue, "maintainer", "/diagnose fix")
    assert f"Reported in #{issue.number}" in repo.pulls[0].body


def test_a_release_that_has_the_fix_is_named(bot, repo, issue):
    repo.push({"VERSION": "1"}, tag="v1.0.0")
    repo.push({NET_PATH: FIXED_NET}, tag="v1.0.1")
    assert bot.hear(issue).verdict == "already-fixed"
    assert "v1.0.1" in answer(issue)


def test_a_corrupt_archive_gives_a_partial_answer(tmp_path):
    (tmp_path / "archive").write_bytes(b"<html>")
    diagnosis = analyse_here(AnalysisRequest(TITLE, (("reporter", ERROR),), tmp_path / "archive"))
    assert diagnosis.verdict == "unlocated" and "archive could not be read" in diagnosis.limits[-1]


def test_the_actions_last_step_with_the_sample_workflows_permissions(github, repo, issue, tmp_path):
    workflow = yaml.safe_load(yaml_blocks("action.md")[0])
    permissions = {"metadata": "read"} | {k.replace("-", "_"): v for k, v in workflow["permissions"].items()}
    assert permissions == WITH_PULL_REQUESTS
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    inputs = {"${{ inputs.token }}": github.actions_token(repo, permissions)}
    inputs["${{ steps.python.outputs.python-path }}"] = sys.executable
    inputs |= {"${{ github.action_repository }}": "tools/inplace-doctor", "${{ github.action_ref }}": "v1"}
    (tmp_path / "inplace-doctor-venv").symlink_to(sys.prefix)
    (tmp_path / "event.json").write_text(json.dumps(github.event(issue, installed=False).payload))
    environment = {
        "PATH": os.environ["PATH"],
        "GITHUB_API_URL": github.api_url,
        "GITHUB_EVENT_NAME": "issues",
        "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
        **{name: inputs[value] for name, value in step["env"].items()},
    }
    subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=environment, check=True)
    assert [comment.author for comment in issue.comments] == ["github-actions[bot]"]


def test_the_manifest_asks_for_what_the_tests_run_with():
    manifest = yaml.safe_load((ROOT / "app.yml").read_text())
    assert manifest["default_permissions"] == WITH_PULL_REQUESTS
    assert manifest["default_events"] == ["issues", "issue_comment"]


def test_the_documented_config_is_valid():
    assert parse_config(yaml_blocks("app.md")[0]).pull_requests == "auto"
