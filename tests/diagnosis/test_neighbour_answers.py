"""Replay, history and advice for the errors beside the overwritten save."""

import pytest

from bot.diagnosis.repair import is_repaired
from bot.doctor import diagnose
from bot.model.kinds import Kind
from bot.model.misuse import MisuseChain
from bot.render.wording import general_advice
from bot.replay import replay
from bot.report import parse_report
from tests.diagnosis.support import ask, run, tree_of
from tests.diagnosis.test_neighbours import LEAF, each_rule

UNRECOGNISED_REPAIRS = (Kind.HOISTED_GRAPH, Kind.UNTRACKED_VIEW_WRITE)


@each_rule
def test_each_example_is_replayed_and_its_repair_told_from_an_idle_edit(tmp_path, rule):
    files = {"train.py": rule.broken}
    before = tree_of(files)
    [finding] = diagnose(parse_report(run(tmp_path, files).stderr), before, replay=True).findings
    has_miniature = rule.kind not in (Kind.INFERENCE_USE, Kind.SELF_OVERLAP)
    assert finding.replay.status == ("confirmed" if has_miniature else "not-applicable")
    assert not is_repaired(finding, before, tree_of({"train.py": f"{rule.broken}print(1)\n"}))
    assert rule.kind in UNRECOGNISED_REPAIRS or is_repaired(finding, before, tree_of({"train.py": rule.fixed}))


@pytest.mark.parametrize("maker", ["pieces", "function", "hook", "no_grad", "inference_mode"])
@pytest.mark.parametrize("is_indirect", [False, True])
def test_every_restricted_view_has_a_miniature(maker, is_indirect):
    outcome = replay(MisuseChain(Kind.PIECE_WRITE, "mul_", maker, is_indirect), None, (1, 13), None)
    assert outcome.status == "confirmed" and "not run on torch 1.13" in outcome.detail


def test_a_miniature_that_passes_confirms_nothing():
    outcome = replay(MisuseChain(Kind.SHARED_GRAPH, "add"), None, None, None)
    assert outcome.status == "not-applicable" and "does not raise" in outcome.detail


def test_what_was_tried_is_not_advised_but_warnings_stay():
    error = "RuntimeError: more than one element of the written-to tensor refers to a single memory location."
    assert general_advice(ask(error, {})).change.startswith("Clone after")
    change = general_advice(ask(f"I tried adding .clone() but it did not help.\n\n{error}", {})).change
    assert change.startswith("Use `repeat`.") and "A clone before" in change


def test_the_errors_keyword_takes_names():
    report = parse_report(LEAF)
    assert diagnose(report, None, errors=["leaf-write"]).verdict == "unlocated"
    assert diagnose(report, None, errors=["view-write"]).excluded
    with pytest.raises(ValueError, match="one or more of"):
        diagnose(report, None, errors=["leaf"])
