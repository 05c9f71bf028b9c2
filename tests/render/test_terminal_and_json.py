import io
import json
from dataclasses import replace

import pytest
from rich.console import Console

from bot.model.diagnosis import Diagnosis, Verdict
from bot.model.report import Report
from bot.render.json import render_json
from bot.render.markdown import render_comment
from bot.render.terminal import print_diagnosis, print_finding
from tests.render.samples import DIFF, FINDING, REVIEW, in_every_verdict, located, place


def shown(diagnosis, printer=print_diagnosis):
    output = io.StringIO()
    printer(diagnosis, Console(file=output, width=60, color_system=None))
    return output.getvalue()


@pytest.mark.parametrize("text", [lambda: shown(located()), lambda: shown(FINDING, print_finding)])
def test_frames_mark_the_save_and_the_write_without_colour(text):
    assert "  > 4 |     out += x\n      |     ^^^^^^^^ overwritten here\n    5 |     return out\n" in text()
    assert "  > 3 |         out = self.relu(self.fc(x))\n" in text()
    assert "+        out = out + x" in text()


@pytest.mark.parametrize(("verdict", "diagnosis"), in_every_verdict().items())
def test_the_verdict_comes_first(verdict, diagnosis):
    assert shown(diagnosis).startswith(f"{verdict}: ")
    assert ("inplace-doctor trace" in shown(diagnosis)) == (verdict in ("suspects", "unlocated"))
    assert ("out = out + x\n" in shown(diagnosis)) == (verdict in ("located", "suspects", "in-report"))


def test_paths_and_code_are_neither_wrapped_nor_read_as_markup():
    write = replace(place(4, "deep/" * 20 + "net.py"), code="y[bold] += x[:smile:] + " + "z" * 80)
    text = shown(located(write=write, fix=REVIEW))
    assert f"{write.path}:4" in text and write.code in text
    assert "Fix (review)" in text and "critic" in text


def test_json_of_a_located_cause():
    answer = json.loads(render_json(located()))
    assert (answer["schema"], answer["detected"], answer["verdict"]) == (1, True, "located")
    read = {"grad_fn": "ReluBackward0", "shape": [8, 64], "version": 1, "expected_version": 0, "torch": "1.10.1"}
    assert answer["report"].items() >= read.items()
    [finding] = answer["findings"]
    assert finding.items() >= {"rule": FINDING.rule, "path": "models/net.py", "line": 4, "origin": None}.items()
    assert (finding["saved_at"]["line"], finding["fix"]["safety"], finding["fix"]["diff"]) == (3, "safe", DIFF)
    assert answer["comment"] == render_comment(located())


def test_json_of_pasted_code_blames_no_file():
    answer = json.loads(render_json(in_every_verdict()[Verdict.IN_REPORT]))
    assert answer["findings"] == []
    assert "out = out + x" in answer["pasted"]["corrected"]


def test_json_of_an_unrelated_report():
    answer = json.loads(render_json(Diagnosis(Verdict.NOT_DETECTED, Report())))
    assert (answer["detected"], answer["comment"], answer["report"]["shape"]) == (False, None, None)
