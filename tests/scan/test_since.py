"""`scan --since`, on git repositories."""

import json
import shutil
import subprocess

import pytest

from tests.scan.samples import BLOCK, PROJECT, WRITE
from tests.scan.test_command import create, found, scan

CLEAN = BLOCK.replace(WRITE, "out = out + x")


def git(*arguments):
    person = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *person, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def commit(root, files):
    create(root, files)
    git("-C", root, "add", "-A")
    git("-C", root, "commit", "-m", "Change")


@pytest.fixture
def root(tmp_path, monkeypatch):
    git("init", "-b", "main", root := tmp_path / "project")
    monkeypatch.chdir(root)
    commit(root, {"old.py": BLOCK, "edited.py": CLEAN, ".gitignore": "build/\nlocal.py\n"})
    return root


def test_commits_and_staged_unstaged_and_untracked_files_count_but_not_ignored_ones(root):
    git("switch", "-c", "topic")
    commit(root, {"committed.py": BLOCK})
    create(root, {"staged.py": BLOCK})
    git("add", "staged.py")
    create(root, {"edited.py": BLOCK, "new/un tracked é.py": BLOCK, "build/lib/old.py": BLOCK, "new/local.py": BLOCK})
    assert found("--since", "main") == ["committed.py", "edited.py", "new/un tracked é.py", "staged.py"]
    assert found("--since", "HEAD", "new", "committed.py", "old.py") == ["new/un tracked é.py"]


def test_what_the_base_has_done_since_is_not_the_branchs(root):
    git("branch", "topic")
    commit(root, {"old.py": CLEAN, "theirs.py": BLOCK.replace("+=", "*=")})
    git("switch", "topic")
    commit(root, {"ours.py": CLEAN})
    assert found("--since", "main") == []
    git("merge", "--no-commit", "main")
    assert found("--since", "main") == []


def test_a_project_in_a_subfolder_with_crlf(root, monkeypatch):
    commit(root, {"sub/pyproject.toml": "", "sub/old.py": BLOCK})
    create(root, {"sub/old.py": BLOCK.replace("\n", "\r\n"), "sub/new.py": BLOCK, "outside.py": BLOCK})
    monkeypatch.chdir(root / "sub")
    assert found("--since", "HEAD") == ["sub/new.py"]


def test_a_submodule_is_compared_with_its_own_earlier_commit(root):
    git("init", inner := root / "inner")
    commit(inner, {"old.py": BLOCK, ".gitignore": "local.py"})
    commit(root, {})
    commit(inner, {"new.py": BLOCK, "local.py": BLOCK})
    assert found("--since", "HEAD") == ["inner/new.py"]


def test_every_format_points_at_the_change_too(root):
    commit(root, PROJECT | {"configs/regularised.yaml": "rate: 0.0\n"})
    create(root, PROJECT)
    results = {form: scan("--since", "HEAD", "--format", form) for form in ("text", "json", "sarif", "github")}
    for result in results.values():
        assert (result.exit_code, "regularised.yaml" in result.stdout, "old.py" in result.stdout) == (1, True, False)
    answer = json.loads(results["json"].stdout)
    assert answer["since"] == git("rev-parse", "HEAD").strip()
    assert answer["findings"][0]["changed_at"] == {"path": "configs/regularised.yaml", "line": 1}
    assert scan("--since", "HEAD", "--errors", "leaf-write").exit_code == 0


def test_fix_leaves_old_faults(root):
    create(root, {"edited.py": BLOCK})
    result = scan("--since", "HEAD", "--fix")
    assert (result.exit_code, "No new findings since" in result.stderr) == (0, True)
    assert found() == ["old.py"]


def test_nothing_that_the_repository_configures_is_run(root, tmp_path):
    (trap := tmp_path / "trap").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    trap.chmod(0o755)
    for key in (
        "core.fsmonitor",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
        "filter.x.smudge",
        "core.pager",
    ):
        git("config", key, trap)
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        shutil.copy(trap, root / ".git/hooks" / hook)
    create(root, {".gitattributes": "*.py filter=x diff=x\n", "edited.py": BLOCK, "new.py": CLEAN})
    assert (found("--since", "HEAD"), (tmp_path / "ran").exists()) == (["edited.py"], False)
    git("diff")
    assert (tmp_path / "ran").exists()


def refusal(ref):
    result = scan(f"--since={ref}")
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize("ref", ["", "--all", "-h", "a\nb"])
def test_what_is_no_name(root, ref):
    assert "takes a branch, tag or commit" in refusal(ref)


@pytest.mark.parametrize("ref", ["mian", "HEAD:old.py", "HEAD..main", "^main", "0" * 40])
def test_what_names_no_commit(root, ref):
    assert "no such branch, tag or commit" in refusal(ref)


def test_a_branch_that_only_the_remote_has(root):
    git("update-ref", "refs/remotes/origin/stable", "HEAD")
    assert "Did you mean origin/stable?" in refusal("stable")


def test_a_shallow_clone(root, tmp_path, monkeypatch):
    git("branch", "base")
    commit(root, {"new.py": BLOCK})
    git("clone", "--depth=1", "--no-single-branch", root.as_uri(), tmp_path / "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    assert "fetch-depth: 0" in refusal("HEAD~1") and "fetch-depth: 0" in refusal("origin/base")


def test_no_history_no_repository_and_no_git(root, monkeypatch):
    git("checkout", "--orphan", "other")
    assert "has none yet" in refusal("main")
    commit(root, {"new.py": ""})
    assert "unrelated" in refusal("main")
    shutil.rmtree(root / ".git")
    assert "needs a git repository" in refusal("main")
    monkeypatch.setenv("PATH", "")
    assert "git is not installed" in refusal("main")
