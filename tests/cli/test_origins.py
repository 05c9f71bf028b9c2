"""Source and releases from git, and from the GitHub stand-in."""

import json
import os
import subprocess

import pytest

from bot.cli.checkout import Checkout
from tests.render.samples import FIXED, MESSAGE, SOURCE
from tests.standin import StandIn


def git(root, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=root, env=environment, check=True, capture_output=True)


@pytest.fixture
def released(project):
    git(project, "init", "-b", "main")
    (project / ".gitattributes").write_text("*.py filter=mark\n")
    for tag, source in (("v1.0", SOURCE), ("v1.1", FIXED), ("v1.2", FIXED + b"# later\n")):
        (project / "models/net.py").write_bytes(source)
        git(project, "add", ".")
        git(project, "commit", "-m", tag)
        git(project, "tag", "-am", tag, tag)
    return project


@pytest.fixture
def github():
    with StandIn() as server:
        yield server


def test_a_checkout_names_the_release_with_the_fix(cli, released):
    answer = json.loads(cli("diagnose", "error.log", "--format", "json").stdout)
    assert (answer["verdict"], answer["faulty_release"], answer["fixed_in"]) == ("already-fixed", "v1.0", "v1.1")
    assert answer["findings"][0]["fix"] is None


def test_only_ancestors_count_and_only_at_the_top(released):
    git(released, "checkout", "v1.1")
    assert Checkout(released).tags() == ["v1.0", "v1.1"]
    assert Checkout(released / "models").tags() == []


def test_reading_a_release_runs_nothing_that_the_checkout_configures(released):
    mark = released / "ran"
    for key in ("filter.mark.smudge", "core.fsmonitor", "core.pager"):
        git(released, "config", key, f"touch {mark}; cat")
    checkout = Checkout(released)
    assert checkout.tree(checkout.tags()[0]).read("models/net.py") == SOURCE
    assert not mark.exists()
    git(released, "archive", "v1.0")
    assert mark.exists()


def test_a_partial_clone_is_not_completed(cli, released, tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    git(released, "config", "uploadpack.allowFilter", "true")
    git(released, "clone", "--filter=blob:none", released.as_uri(), clone)
    packs = sorted((clone / ".git/objects/pack").iterdir())
    done = cli("diagnose", "error.log", "--repo", clone, "--format", "json")
    assert json.loads(done.stdout)["verdict"] == "unlocated"
    assert sorted((clone / ".git/objects/pack").iterdir()) == packs


def test_an_issue_is_read_with_its_thread_and_nothing_is_written(cli, github):
    repo = github.add_repository("acme/models", {"models/net.py": SOURCE}, private=True)
    issue = repo.open_issue("Training fails", "See below.")
    issue.comment("reporter", MESSAGE)
    arguments = ("diagnose", f"acme/models#{issue.number}", "--format", "markdown")
    done = cli(*arguments, GITHUB_API_URL=github.api_url, GITHUB_TOKEN=github.user_token("maintainer"))
    assert f"/acme/models/blob/{repo.head}/models/net.py#L4) overwrites" in done.stdout.decode()
    assert github.writes == []
    anonymous = cli(*arguments, GITHUB_API_URL=github.api_url)
    assert anonymous.returncode == 2 and b"GITHUB_TOKEN is not set" in anonymous.stderr


def test_a_url_with_a_checkout_downloads_nothing(cli, github, project):
    issue = github.add_repository("acme/models", {"other.py": ""}).open_issue("Training fails", MESSAGE)
    url = f"{github.url}/acme/models/issues/{issue.number}"
    assert cli("diagnose", url, "--repo", ".", "--apply", GITHUB_API_URL=github.api_url).returncode == 0
    assert (project / "models/net.py").read_bytes() == FIXED
    assert not any("tarball" in exchange.path for exchange in github.traffic)


def test_releases_on_github(cli, github):
    repo = github.add_repository("acme/models")
    repo.push({"models/net.py": SOURCE}, tag="v1.0")
    faulty = repo.head
    repo.push({"models/net.py": FIXED}, tag="v1.1")
    arguments = ("diagnose", f"acme/models#{repo.open_issue('Fails', MESSAGE).number}", "--format", "json")
    answer = json.loads(cli(*arguments, GITHUB_API_URL=github.api_url).stdout)
    assert answer["fixed_in"] == "v1.1" and f"/blob/{faulty}/" in answer["comment"]

    github.rate_limit("GET", "/tags$")
    answer = json.loads(cli(*arguments, GITHUB_API_URL=github.api_url).stdout)
    assert answer["verdict"] == "unlocated" and "rate limit" in answer["limits"][0]
