"""The Action's last step on `pull_request`, with a token that can only read the source."""

import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from bot.internal_errors import STRICT
from tests.scan.samples import BLOCK, PROJECT, WRITE, WRITE_LINE
from tests.service.processes import ROOT

WORKFLOW = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/action.md").read_text())[1])
READ_ONLY = {"metadata": "read", **WORKFLOW["jobs"]["scan"]["permissions"]}
CLEAN = BLOCK.replace(WRITE, "out = out + x")
CONFIG = ".github/inplace-doctor.yml"


@pytest.fixture
def check(github, tmp_path):
    (tmp_path / "inplace-doctor-venv").symlink_to(sys.prefix)

    def run(repo, permissions=READ_ONLY, **settings):
        # GitHub keeps a fork's commits in the base repository too. The fork itself is out of the token's reach.
        fork = {"id": 1, "full_name": "stranger/models", "fork": True}
        pull = {"base": {"sha": repo.head}, "head": {"sha": repo.branches["topic"], "repo": fork}}
        payload = {"action": "opened", "pull_request": pull, "repository": github.shapes.repository(repo)}
        (tmp_path / "event.json").write_text(json.dumps(payload))
        step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
        inputs = {
            "${{ inputs.token }}": github.actions_token(repo, permissions),
            "${{ steps.python.outputs.python-path }}": sys.executable,
        }
        environment = {
            **{name: os.environ[name] for name in ("PATH", STRICT)},
            **{name: inputs.get(value, "") for name, value in step["env"].items()},
            "GITHUB_API_URL": github.api_url,
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
            "RETRY_SECONDS": "0.01",
        }
        done = subprocess.run(
            ["bash", "-ec", step["run"]], cwd=tmp_path, env=environment | settings, capture_output=True, text=True
        )
        assert github.writes == [] and "Traceback" not in done.stderr, done.stderr
        lines = [(path, int(line)) for path, line in re.findall(r"(?m)^::error file=(.*?),line=(\d+),", done.stdout)]
        summary = (tmp_path / "summary.md").read_text()
        return SimpleNamespace(status=done.returncode, log=done.stdout, lines=lines, summary=summary)

    return run


def test_a_forks_fault_is_annotated_on_the_heads_line_and_none_of_its_code_runs(check, github, tmp_path):
    repo = github.add_repository("acme/models", {"block.py": CLEAN, "old.py": BLOCK}, private=True)
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    added = {"block.py": trap + BLOCK, "setup.py": trap, "sitecustomize.py": trap, CONFIG: "exclude: [block.py]\n"}
    head = repo.push(added, branch="topic", author="stranger")
    # Neither the lines that the base gains nor the fault that it loses are the pull request's doing.
    repo.push({"block.py": "\n" * 5 + CLEAN, "old.py": CLEAN})
    github.fail("GET", "/tarball/")
    result = check(repo)
    assert (result.status, result.lines) == (1, [("block.py", WRITE_LINE + 1)])
    assert "1 new finding" in result.summary and f"/blob/{head}/block.py#L{WRITE_LINE + 1}" in result.summary
    assert not (tmp_path / "ran").exists() and set(READ_ONLY.values()) == {"read"}
    assert not any("stranger" in call.path for call in github.traffic)


def test_a_clean_change_gets_no_annotation(check, github):
    repo = github.add_repository("acme/models", {"old.py": BLOCK, CONFIG: "exclude: [vendor]\n"})
    repo.push({"old.py": None, "moved.py": BLOCK, "new.py": CLEAN, "vendor/theirs.py": BLOCK}, branch="topic")
    repo.push({"quiet.py": BLOCK.replace(WRITE, f"{WRITE}  # inplace-doctor: ignore")}, branch="topic")
    result = check(repo)
    assert (result.status, "::" in result.log, "No new findings" in result.summary) == (0, False, True)
    assert "Newly silenced with `# inplace-doctor: ignore`: 1." in result.summary


def test_an_old_write_is_annotated_on_the_changed_line_too_and_names_stay_text(check, github):
    body = PROJECT["models/body.py"]
    repo = github.add_repository("acme/models", PROJECT | {"models/body.py": body.replace(", nn.ReLU()", "")})
    repo.push({"models/body.py": body, "a,b\n::add-mask::<img>.py": BLOCK}, branch="topic")
    result = check(repo)
    assert result.lines == [
        ("a%2Cb%0A%3A%3Aadd-mask%3A%3A<img>.py", WRITE_LINE),
        ("models/head.py", 9),
        ("models/body.py", 6),
    ]
    assert all(line.startswith(("::error ", "New findings: 2.")) for line in result.log.splitlines())
    assert "<img>" not in re.sub(r"(?s)```.*?```|`[^`]*`", "", result.summary)


def test_what_was_not_seen_is_said(check, github):
    repo = github.add_repository("acme/models", {CONFIG: "exlude: [x]\n"})
    repo.export = lambda path, content: None if path == "hidden.py" else content
    repo.push({"hidden.py": BLOCK}, branch="topic")
    result = check(repo)
    assert (result.status, result.log.count("::warning ")) == (0, 2)
    assert "exlude" in result.summary and "Could not read hidden.py" in result.summary


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"permissions": {"metadata": "read"}}, "contents: read"), ({"ANALYSIS_SECONDS": "0.01"}, "ran for over")],
)
def test_a_check_that_could_not_be_made_neither_passes_nor_blames(check, github, settings, cause):
    repo = github.add_repository("acme/models", {"block.py": CLEAN}, private=True)
    repo.push({"block.py": BLOCK}, branch="topic")
    result = check(repo, **settings)
    assert (result.status, result.lines) == (2, [])
    assert "not checked" in result.log and cause in result.log and cause in result.summary
