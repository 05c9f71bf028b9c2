"""Notebooks, old and broken files, budgets, and the same answer in every process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.diagnosis.support import BARE, IMPORTS, ask, assert_located, fenced, message_in, stderr_of

FAULT = "y = torch.randn(3, 5, requires_grad=True).exp()\ny += 1  # overwrites\ny.sum().backward()\n"
NESTED_LOOPS = "".join(f"{' ' * i}for i{i} in range(9):\n" for i in range(15)) + " " * 15 + "z = torch.ones(1) * i0\n"


@pytest.fixture(scope="module")
def error(tmp_path_factory):
    return message_in(stderr_of(tmp_path_factory.mktemp("awkward"), {"train.py": IMPORTS + FAULT}))


def test_a_notebook_is_blamed_at_the_line_of_its_file(error):
    sources = ["%matplotlib inline\n!nvidia-smi\n" + IMPORTS, *FAULT.splitlines(keepends=True)]
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    text = json.dumps({"cells": [{"cell_type": "markdown", "source": ["y += 1"]}, *cells], "nbformat": 4}, indent=1)
    diagnosis = ask(error, {"lesson.ipynb": text})
    assert diagnosis.verdict == "located"
    assert "# overwrites" in text.splitlines()[diagnosis.findings[0].write.line - 1]


@pytest.mark.parametrize(
    "preamble",
    [
        'print "starting"\ntry:\n    pass\nexcept IOError, e:\n    print >>sys.stderr, e\n',
        "mask = torch.ones(1).cuda(async=True)\n",
        "def unfinished(:\n    pass\n",
        "if True:\n\ta = 1\n        b = 2\n",
    ],
    ids=["Python 2", "async keyword", "syntax error", "mixed tabs"],
)
def test_a_file_that_python_3_rejects_is_still_read(preamble, error):
    files = {"train.py": IMPORTS + preamble + FAULT}
    assert_located(ask(error, files), files)


def test_python_2_iteration_is_followed(error):
    loop = "from itertools import izip\nfor t, i in izip([y], xrange(1)):\n    t += 1"
    files = {"train.py": IMPORTS + FAULT.replace("y += 1", loop)}
    assert_located(ask(error, files), files)


@pytest.mark.parametrize(("path", "content"), [("helper.py", b"\x00\xff(((" * 50), ("train.ipynb", b"<html>Not Found")])
def test_an_unreadable_file_is_named_and_not_fatal(path, content, error):
    files = {"train.py": IMPORTS + "import helper\nhelper.prepare()\n" + FAULT, path: content}
    diagnosis = ask(f"I use {path} and train.py.\n{error}", files)
    assert_located(diagnosis, files)
    assert [path for path, _ in diagnosis.unreadable] == [path]


def test_a_budget_that_runs_out_is_reported():
    report = fenced("python train.py") + BARE
    exhausted = ask(report, {"train.py": IMPORTS + NESTED_LOOPS + FAULT})
    assert exhausted.verdict == "unlocated" and any("budget" in limit for limit in exhausted.limits)
    complete = ask(report, {"train.py": IMPORTS + FAULT.replace("y += 1", "y = y + 1")})
    assert (complete.verdict, complete.limits) == ("unlocated", ())


TIES = """
from tests.diagnosis.support import BARE, IMPORTS, ask
names = ["alder", "birch", "cedar", "elm", "fir", "hazel"]
block = "class {}Net(nn.Module):\\n    def forward(self, x):\\n        return x.exp().add_({})\\n"
files = {f"{name}.py": IMPORTS + block.format(name.title(), n) for n, name in enumerate(names)}
imports = "".join(f"from {name} import *\\n" for name in names)
classes = ", ".join(f"{name.title()}Net" for name in names)
script = f"{imports}for cls in {{{classes}}}:\\n    cls()(torch.ones(2, requires_grad=True)).backward()\\n"
for words in ("", "I tried AlderNet, BirchNet, CedarNet and HazelNet. "):
    for tree in (files, files | {"train.py": script}):
        diagnosis = ask(words + BARE, tree)
        assert diagnosis.findings
        print(diagnosis.verdict, diagnosis.findings)
"""


def test_ties_are_broken_the_same_way_under_every_hash_seed():
    def answers(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", TIES], env=environment, cwd=Path(__file__).parents[2])

    assert answers("1") == answers("2") == answers("3")
