"""Pipes, notebooks, and a line that has two roles."""

import json
import os
import subprocess
import sys

REPORT = (
    "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: "
    "[torch.FloatTensor [2, 3]], which is output 0 of {}, is at version 1; expected version 0 instead."
)
START = ["import torch\n", "layer = torch.nn.Linear(3, 3)\n"]
FAULT = ["y = layer(torch.ones(2, 3)).sigmoid()\n", "y += 1\n", "y.sum().backward()\n"]


def diagnose(folder, node, *options, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "bot.cli", "diagnose", "-", "--repo", folder, *options]
    return subprocess.run(command, input=REPORT.format(node), stdout=stdout, text=True, check=False)


def test_the_patch_is_written_even_if_nobody_reads_the_answer(tmp_path):
    (tmp_path / "train.py").write_text("".join(START + FAULT))
    reader, writer = os.pipe()
    os.close(reader)
    done = diagnose(tmp_path, "SigmoidBackward0", "--apply", stdout=writer)
    os.close(writer)
    assert "y = y + 1" in (tmp_path / "train.py").read_text()
    assert done.returncode == 0


def test_a_place_in_a_notebook_is_a_cell_and_a_line(tmp_path):
    cells = [("code", START), ("markdown", ["Train"]), ("code", FAULT)]
    text = json.dumps({"cells": [{"cell_type": kind, "source": source} for kind, source in cells]}, indent=1)
    (tmp_path / "train.ipynb").write_text(text)

    printed = diagnose(tmp_path, "SigmoidBackward0").stdout
    [finding] = json.loads(diagnose(tmp_path, "SigmoidBackward0", "--format", "json").stdout)["findings"]

    assert "train.ipynb, code cell 2, line 2" in printed
    assert "> 2 | y += 1" in printed
    assert "y += 1" in text.splitlines()[finding["line"] - 1]


def test_a_line_that_saves_and_writes_is_shown_once(tmp_path):
    lines = [*START, "y = layer(torch.ones(2, 3))\n", "y += layer(y)\n", "y.sum().backward()\n"]
    (tmp_path / "train.py").write_text("".join(lines))
    printed = diagnose(tmp_path, "AddBackward0").stdout
    assert printed.count("> 4 | y += layer(y)") == 1
    assert "saved and overwritten here" in printed
