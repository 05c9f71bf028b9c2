import pytest

from bot.model.diagnosis import Facts
from bot.model.kinds import Kind
from bot.model.report import ErrorMessage, Report
from bot.rulebook.rules import rule_for, rule_for_report


def report(node=None, shape=(4, 8), at=1, expected=0, dtype="float32", **rest):
    error = ErrorMessage(dtype, "cpu", shape, node, unnamed=node is None, version=at, expected_version=expected)
    return Report(error, **rest)


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_has_a_rule_on_any_torch(kind):
    assert {rule_for(kind, Facts(torch=version)).kind for version in (None, (1, 0), (9, 0))} == {kind}


def test_the_most_specific_rule_whose_conditions_hold_wins(add_rule):
    add_rule("any-gate", when={"savers": ["exp", "sigmoid"]})
    add_rule("exp", when={"savers": ["exp"]})
    add_rule("exp-scaled", when={"savers": ["exp"], "writers": ["*="]}, torch={"since": "1.10"})
    add_rule("half", when={"signature": True}, signature=[{"dtypes": ["float16"]}])

    def chosen(facts=None, report=None):
        return rule_for(Kind.OUTPUT_WRITE, facts, report).id

    assert chosen() == chosen(Facts("relu", writer="*="), report("Relu")) == "write-after-activation"
    assert chosen(Facts("sigmoid")) == "any-gate"
    assert chosen(Facts("exp", writer="+=")) == "exp"
    assert chosen(Facts("exp", writer="*=")) == "exp-scaled"
    assert chosen(Facts("exp", writer="*=", torch=(1, 9))) == "exp"
    assert chosen(Facts("exp", writer="*="), report("Exp", torch="1.9.1")) == "exp"
    assert chosen(report=report("Relu", dtype="float16")) == "half"
    assert rule_for(Kind.INPUT_WRITE, Facts("exp")).id == "write-to-saved-input"


@pytest.mark.parametrize(
    ("given", "rule"),
    [
        (report("SigmoidBackward"), "write-after-activation"),
        (report("SigmoidBackward0"), "write-after-activation"),
        (report("Sigmoid"), "write-after-activation"),
        (report("ReluBackward0", anomaly_node="ReluBackward0"), "write-after-activation"),
        (report("Relu", anomaly_node="ReluBackward0"), "write-after-activation"),
        (report("Relu", anomaly_node="AddmmBackward0"), "inplace-module"),
        (report("ReluBackward1"), "inplace-module"),
        (report("DivBackward0"), "write-to-saved-input"),
        (report("UnsqueezeBackward1"), "inplace-shape-change"),
        (report("torch::autograd::CopySlices"), "write-through-view"),
        (report(dtype="bool"), "loop-carried-write"),
        (report("TBackward", at=2, expected=1), "step-before-backward"),
        (report("AsStrided", at=3, expected=1), "step-before-backward"),
        (report(shape=(8, 4, 3, 3), at=2, expected=1), "step-before-backward"),
        (report(shape=(64,), at=4, expected=3, torch="1.10.1"), "ddp-buffer-broadcast"),
        (report(shape=(64,), at=4, expected=3, torch="2.13.0"), None),
        (report(shape=(8, 4, 3, 3), at=2, expected=1, torch="1.4.0"), None),
        (report(shape=(8, 4, 3, 3)), None),
        (report("AsStrided"), None),
        (report("MyFunctionBackward"), None),
        (report(), None),
        (Report(ErrorMessage()), None),
        (Report(), None),
    ],
)
def test_the_message_alone_picks_a_rule_only_when_it_discriminates(given, rule):
    chosen = rule_for_report(given)
    assert (chosen and chosen.id) == rule


def test_a_tie_gives_the_general_rule_within_a_kind_and_none_across_kinds(add_rule):
    add_rule("exp", signature=[{"nodes": ["ExpBackward0"]}])
    add_rule("rival", kind="input-write", signature=[{"nodes": ["Tanh"]}])
    assert rule_for_report(report("Exp")).id == "write-after-activation"
    assert rule_for_report(report("Tanh")) is None
