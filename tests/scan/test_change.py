"""What a change introduces: what a scan of the new tree finds, less what one of the old tree does."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot import limits
from bot.model.scan import Options
from bot.scan.scanner import scan_change, scan_tree
from bot.source import SourceTree
from tests.scan.samples import BLOCK, PROJECT, WRITE, WRITE_LINE, writes

CLEAN = BLOCK.replace(WRITE, "out = out + x")
TAIL = "def tail(out, x):\n    out += x\n    return out\n"
TAIL_WRITE = ("lib/tail.py", 2)


def tree_of(files):
    return SourceTree.from_files({path: text.encode() for path, text in files.items() if text is not None})


def since(old, edits, fix=False, **options):
    return scan_change(tree_of(old), tree_of(old | edits), Options(**options), "old", fix=fix)


def new(old, edits, **options):
    return [(one.finding.write.path, one.finding.write.line) for one in since(old, edits, **options)[0].alarms]


def model(name, body, imports="from lib.tail import tail", made="nn.Identity()", base="nn.Module"):
    return (
        f"import torch\nfrom torch import nn\n{imports}\n\nclass {name}({base}):\n    def __init__(self):\n"
        f"        super().__init__()\n        self.layer = nn.Sequential(nn.Linear(4, 4), {made})\n\n"
        f"    def forward(self, x):\n        return {body}\n"
    )


def notebook(code, outputs=()):
    cell = {"cell_type": "code", "outputs": outputs, "source": code.splitlines(keepends=True)}
    return json.dumps({"cells": [cell]}, indent=1)


SAVES, SAVES_NOTHING = "tail(self.layer(x).relu(), x)", "tail(self.layer(x), x)"
LIBRARY = {"lib/__init__.py": "from .tail import *\n", "lib/tail.py": TAIL}


@pytest.mark.parametrize(
    "edits",
    [
        {"block.py": "import os\n\n\n" + BLOCK},
        {"block.py": BLOCK.replace("\n", "\r\n")},
        {"block.py": BLOCK.replace("    ", "\t")},
        {"block.py": BLOCK.replace(WRITE, f"if self.training:\n            {WRITE}")},
        {"block.py": BLOCK.replace(WRITE, "out += (\n            x\n        )  # the skip")},
        {"block.py": BLOCK.replace("out", "hidden")},
        {"block.py": BLOCK.replace("Block", "Residual")},
        {"block.py": None, "nets/residual.py": BLOCK.replace("4", "8")},
        {"block.py": "from residual import Block\n", "residual.py": BLOCK},
        {"block.py": None, "block.ipynb": notebook(BLOCK)},
        {"block.py": None},
        {"user.py": model("User", "self.layer(x)", "from block import Block", "Block()")},
    ],
)
def test_an_old_fault_is_not_new(edits):
    assert new({"block.py": BLOCK}, edits) == []


def test_a_copy_of_a_faulty_line_is_new_and_the_original_is_not():
    above = BLOCK.replace("Block", "First") + BLOCK
    again = BLOCK.replace(WRITE, f"{WRITE}\n        out = out.relu()\n        {WRITE}")
    assert new({"block.py": BLOCK}, {"block.py": above}) == [("block.py", WRITE_LINE)]
    assert new({"block.py": BLOCK}, {"block.py": again}) == [("block.py", WRITE_LINE + 2)]
    assert new({"block.py": BLOCK}, {"a.py": BLOCK}) == [("a.py", WRITE_LINE)]
    assert new({"block.py": BLOCK}, {"block.py": None, "a.py": BLOCK, "b/block.py": BLOCK}) == [("a.py", WRITE_LINE)]


def test_mending_one_line_does_not_excuse_its_twin():
    twins = BLOCK.replace(WRITE, f"{WRITE}\n        out = self.layer(out)\n        {WRITE}")
    swapped = twins.replace("torch.relu(self.layer(x))", "self.layer(x)").replace("layer(out)", "layer(out).relu()")
    assert new({"block.py": twins}, {"block.py": swapped}) == [("block.py", WRITE_LINE + 2)]


def test_a_fault_is_new_once_its_comment_goes_or_it_is_proven():
    ignored = {"block.py": BLOCK.replace(WRITE, f"{WRITE}  # inplace-doctor: ignore")}
    assert new(ignored, {"block.py": BLOCK}) == [("block.py", WRITE_LINE)]
    optional = BLOCK.replace("=4):", "=4, on=False):").replace("self.layer =", "self.on = on; self.layer =")
    optional = optional.replace(WRITE, f"if self.on:\n            {WRITE}")
    assert new({"b.py": CLEAN}, {"b.py": optional}) == []
    assert new({"b.py": CLEAN}, {"b.py": optional}, unproven=True) == [("b.py", WRITE_LINE + 1)]
    assert new({"b.py": optional}, {"b.py": optional.replace("4, on", "8, on")}, unproven=True) == []
    assert new({"b.py": optional}, {"b.py": optional.replace("False", "True")}, unproven=True) == [("b.py", 12)]


STAGE = "class Stage(nn.Module):\n    def first(self, x):\n        return self.layer(x){}\n"
ACTS = "from torch import nn\nACTS = {{}}\ndef register(cls):\n    ACTS[cls.__name__] = cls\n    return cls\n{}"
ACT = "from torch import nn\nfrom acts import register\n@register\nclass Act(nn.Module):\n    def forward(self, x):\n"
CAUSES = {
    "a save": ({"net.py": model("Net", SAVES_NOTHING)}, {"net.py": model("Net", SAVES)}, ("net.py", 11)),
    "a caller": ({}, {"net.py": model("Net", SAVES, "from lib import tail")}, ("net.py", 11)),
    "a clone that goes": (
        {
            "net.py": model("Net", "tail(y, x)").replace(
                "return", "y = self.layer(x).relu()\n        y = y.clone()\n        return"
            )
        },
        {"net.py": model("Net", "tail(y, x)").replace("return", "y = self.layer(x).relu()\n        return")},
        ("net.py", 12),
    ),
    "a base class": (
        {
            "stage.py": "from torch import nn\n" + STAGE.format(""),
            "net.py": model("Net", "tail(self.first(x), x)", "from lib import tail; import stage", base="stage.Stage"),
        },
        {"stage.py": "from torch import nn\n" + STAGE.format(".relu()")},
        ("stage.py", 4),
    ),
    "a constant behind two imports": (
        {
            "conf/values.py": "from torch import nn\nKIND = nn.Identity\n",
            "conf/__init__.py": "from .values import KIND as ACT\n",
            "net.py": model("Net", SAVES_NOTHING, "from lib import tail\nfrom conf import *", "ACT()"),
        },
        {"conf/values.py": "from torch import nn\nKIND = nn.Tanh\n"},
        ("conf/values.py", 2),
    ),
    "another import": (
        {"net.py": model("Net", SAVES_NOTHING, "from lib import tail\nfrom torch.nn import Identity as A", "A()")},
        {"net.py": model("Net", SAVES_NOTHING, "from lib import tail\nfrom torch.nn import Tanh as A", "A()")},
        ("net.py", 4),
    ),
    "a module that is searched by name": (
        {
            "acts.py": "def act(x):\n    return x + 1\n",
            "net.py": model(
                "Net", "tail(getattr(acts, 'a' + 'ct')(self.layer(x)), x)", "import acts\nfrom lib import tail"
            ),
        },
        {"acts.py": "def act(x):\n    return x.exp()\n"},
        ("acts.py", 2),
    ),
    "a registry": (
        {
            "acts.py": ACTS.format("def build(name):\n    return ACTS[name]()\n"),
            "act.py": ACT + "        return x + 1\n",
            "net.py": model("Net", SAVES_NOTHING, "from acts import build\nfrom lib import tail", "build('Act')"),
        },
        {"act.py": ACT + "        return x.exp()\n"},
        ("act.py", 6),
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_change_makes_an_old_line_in_another_file_fail(cause):
    old, edits, changed = CAUSES[cause]
    assert (writes(LIBRARY | old), writes(LIBRARY | old | edits)) == ([], [TAIL_WRITE])
    [alarm] = since(LIBRARY | old, edits)[0].alarms
    assert (alarm.finding.write.path, alarm.finding.write.line) == TAIL_WRITE
    assert (alarm.changed_at.path, alarm.changed_at.line) == changed


def test_a_config_value_or_an_argument_turns_an_old_write_on():
    old, on = (
        PROJECT | {"configs/regularised.yaml": "rate: 0.0\n"},
        PROJECT["train.py"].replace('config["rate"]', "0.5"),
    )
    for edits, changed in (({"configs/regularised.yaml": "rate: 0.5\n"}, 1), ({"train.py": on}, 12)):
        [alarm] = since(old, edits)[0].alarms
        assert (alarm.finding.write.path, alarm.changed_at.path, alarm.changed_at.line) == (
            "models/head.py",
            *edits,
            changed,
        )


def test_given_paths_count_as_the_place_of_the_change_too():
    old = PROJECT | {"configs/regularised.yaml": "rate: 0.0\n", "other.py": ""}
    edits = {"train.py": PROJECT["train.py"].replace('config["rate"]', "0.5"), "other.py": "x = 1\n"}
    assert new(old, edits, paths=("train.py",)) == new(old, edits) != []
    assert new(old, edits, paths=("other.py",)) == []


def test_a_line_that_another_caller_made_fail_before_is_not_new():
    assert new(LIBRARY | {"first.py": model("First", SAVES)}, {"second.py": model("Second", SAVES)}) == []


def test_the_last_of_many_callers_counts():
    old = LIBRARY | {f"net{n}.py": model(f"Net{n}", SAVES_NOTHING) for n in range(8)}
    added = {"zoo.py": model("Last", SAVES)}
    assert new(old, added) == writes(old | added) == [TAIL_WRITE]


def test_a_notebooks_outputs_are_no_change():
    old = {"a.ipynb": notebook(BLOCK), "b.ipynb": notebook(CLEAN)}
    edits = {path: notebook(BLOCK, ["printed"] * 3) for path in old}
    assert new(old, edits) == writes({"b.ipynb": edits["b.ipynb"]}) != []


def test_only_what_is_new_is_fixed():
    both = BLOCK.replace("Block", "First") + BLOCK + BLOCK.replace("Block", "Last")
    scan, [change] = since({"block.py": BLOCK}, {"block.py": both}, fix=True)
    assert (len(scan.fixed), scan.alarms) == (2, ())
    [left] = scan_tree(SourceTree.from_files({"block.py": change.after}), Options())[0].alarms
    assert left.finding.write.function == "Block.forward"


def test_an_old_file_that_cannot_be_read_is_a_gap():
    scan, _ = since({"a.ipynb": "<<<<<<<"}, {"a.ipynb": notebook(BLOCK)})
    assert len(scan.alarms) == 1 and "a.ipynb could not be read" in scan.limits[0]


def test_users_that_a_large_project_leaves_out_are_a_gap(monkeypatch):
    old = LIBRARY | {"lib/tail.py": TAIL.replace("+=", "= out +")}
    old |= {f"net{n}.py": model(f"Net{n}", SAVES if n == 4 else SAVES_NOTHING) for n in range(6)}
    assert (new(old, LIBRARY), since(old, LIBRARY)[0].limits) == ([TAIL_WRITE], ())
    monkeypatch.setattr(limits, "SCAN_LARGE_LINES", 10)
    monkeypatch.setattr(limits, "SCAN_LEAST_USER_LINES", 20)
    hook = scan_tree(tree_of(old | LIBRARY), Options(paths=("lib",), quick=True))[0]
    for scan in (since(old, LIBRARY)[0], hook):
        assert scan.alarms == () and "Only the nearest 2 of the 6 classes" in scan.limits[0]
    assert scan_tree(tree_of(old | LIBRARY), Options(paths=("lib",)))[0].limits == ()
    scan, _ = since(old | LIBRARY, {"new.py": model("New", SAVES)})
    assert len(scan.alarms) == 1 and "may be older than the change" in scan.limits[0]


def test_code_that_cannot_run_the_change_is_not_even_parsed():
    old = LIBRARY | {f"net{n}.py": model("Net", SAVES_NOTHING) for n in range(3)}
    broken = tree_of(old | {"net0.py": model("Net", SAVES_NOTHING + " + 1"), "other.py": BLOCK + "def (:\n"})
    before = broken.with_files({"net0.py": old["net0.py"].encode()})
    assert scan_change(before, broken, Options(), "old")[0].unreadable == ()
    assert scan_tree(broken, Options(paths=("net0.py",)))[0].unreadable == ()
    assert broken.unreadable == () != scan_tree(broken, Options())[0].unreadable


# A project of up to four modules, each of which may hold or derive from an earlier one.
PARTS = st.fixed_dictionaries(
    {
        "file": st.sampled_from(["a", "b", "c"]),
        "uses": st.sampled_from(["nothing", "holds", "holds, in place", "derives"]),
        "which": st.integers(0, 2),
        "import": st.sampled_from(["from nets.{file} import {name}", "from .{file} import *", "from . import {file}"]),
        "before": st.sampled_from(["pass", "x *= 2"]),
        "act": st.sampled_from(["y", "y.relu()", "y.relu().clone()"]),
        "after": st.sampled_from(["pass", "y += 1", "y = tail(y, 1)", "y = self.drop(y)"]),
    }
)


def project(parts):
    files = LIBRARY | {"nets/__init__.py": ""}
    for number, part in enumerate(parts):
        base, inner, header = "nn.Module", "nn.Linear(4, 4)", "from torch import nn\nfrom lib import tail\n"
        call = f"self.inner{number}(x)"
        if number and part["uses"] != "nothing":
            name, file = f"Net{part['which'] % number}", parts[part["which"] % number]["file"]
            if file != part["file"]:
                header += part["import"].format(name=name, file=file) + "\n"
                name = f"{file}.{name}" if part["import"].endswith("{file}") else name
            if part["uses"] == "derives":
                base, call = name, "super().forward(x)"
            else:
                inner = f"{name}({part['uses'] != 'holds'})"
        path = f"nets/{part['file']}.py"
        files[path] = f"""{files.get(path, "")}{header}
class Net{number}({base}):
    def __init__(self, inplace=False):
        super().__init__()
        self.inner{number} = {inner}
        self.drop = nn.Dropout(0.5, inplace=inplace)

    def forward(self, x):
        {part["before"]}
        y = {call}
        y = {part["act"]}
        {part["after"]}
        return y
"""
    return files


def identities(scan):
    places = (alarm.finding.origin or alarm.finding.write for alarm in scan.alarms)
    return Counter((place.function, place.code) for place in places)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(PARTS, min_size=2, max_size=4), st.data())
def test_it_is_the_difference_of_two_full_scans(parts, data):
    edited, at, other = list(parts), data.draw(st.integers(0, len(parts))), data.draw(PARTS)
    keys = data.draw(st.sets(st.sampled_from(sorted(other)), min_size=1, max_size=3))
    edited[at : at + 1] = [parts[at] | {key: other[key] for key in keys} if at < len(parts) else other]
    trees = tree_of(project(parts)), tree_of(project(edited))
    full = [identities(scan_tree(tree, Options())[0]) for tree in trees]
    assert identities(scan_change(*trees, Options(), "old")[0]) == full[1] - full[0]
    assert identities(scan_change(*trees[::-1], Options(), "old")[0]) == full[0] - full[1]
