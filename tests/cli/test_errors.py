import json
from functools import partial

import pytest

from bot.rulebook.rules import load_rules

LEAF = b"RuntimeError: a view of a leaf Variable that requires grad is being used in an in-place operation."


@pytest.fixture
def real(cli, project):
    training = "torch.ones(1, requires_grad=True).backward()\n"
    (project / "train.py").write_text(load_rules()["parameter-edit"].broken + training)
    (project / "models/net.py").unlink()
    return partial(cli, module="bot.cli", stdin=LEAF)


@pytest.mark.parametrize("command", [["diagnose", "-"], ["explain", "train.py:5"], ["scan"]])
def test_a_bad_name_is_named(real, command):
    done = real(*command, "--errors", "leaf-write,leaf")
    assert done.returncode == 2 and b"no error 'leaf'. The errors are overwritten-save" in done.stderr


def test_diagnose_says_that_the_error_is_left_out(real):
    assert b"leaf-write, which --errors leaves out" in real("diagnose", "-", "--errors", "view-write").stdout
    answer = json.loads(real("diagnose", "-", "--errors", "view-write", "--format", "json").stdout)
    assert [answer[key] for key in ("error", "excluded", "comment")] == ["leaf-write", True, None]
    assert real("diagnose", "-", "--errors", "view-write", "--errors", "leaf-write").stdout.startswith(b"located")


def test_explain_checks_only_the_chosen_errors(real):
    explain = partial(real, "explain", "train.py:5", "--format", "json", "--errors")
    assert json.loads(explain("leaf-write").stdout)["error"] == "leaf-write"
    assert json.loads(explain("view-write").stdout)["error"] is None
    assert explain("view-write", "--report", "-").returncode == 2


def test_scan_takes_the_option_over_the_config(real, project):
    (project / ".github").mkdir()
    (project / ".github/inplace-doctor.yml").write_text("errors: [view-write]")
    narrowed = real("scan")
    assert narrowed.returncode == 0 and b"only for view-write" in narrowed.stderr
    assert real("scan", "--errors", "leaf-write").returncode == 1


def test_rules_are_grouped_by_error(cli):
    groups = {group.partition(":")[0]: group for group in cli("rules").stdout.decode().split("\n\n")}
    assert all(rule.id in groups[rule.kind.error] for rule in load_rules().values())
