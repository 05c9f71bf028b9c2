import re
from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.model.diagnosis import Facts
from bot.rulebook.files import RuleError
from bot.rulebook.rules import explain, load_rules

FACTS = st.builds(
    Facts,
    saver=st.sampled_from(
        [None, "relu", "relu_", "sigmoid", "elu", "lstm", "linear", "batch_norm", "a custom function"]
    ),
    saved=st.sampled_from([None, "output", "input", "weight", "buffer", "index"]),
    writer=st.sampled_from([None, "+=", "**=", "dropout", "unsqueeze_", "item assignment", "step()"]),
    torch=st.sampled_from([None, (1, 4), (1, 9), (1, 10), (2, 13)]),
)


@pytest.mark.parametrize("rule", [None, *load_rules()])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(facts=FACTS, likely=st.booleans())
def test_each_part_is_one_or_two_whole_sentences(rule, facts, likely):
    for part in astuple(explain(rule, facts, likely=likely)):
        prose = re.sub(r"`[^`]+`", "Code", part)
        assert re.fullmatch(r"[A-Z][^`{}\n]+\.", prose), part
        assert not re.search(r"None| [,.;]", prose), part
        assert prose.count(". ") <= 1, part


@pytest.mark.parametrize("rule", load_rules())
def test_the_cause_is_certain_only_when_the_write_was_found(rule):
    found = Facts("linear", "input", "+=")
    assert "likely" not in explain(rule, found).cause
    for guess in (explain(rule, Facts()), explain(rule, Facts(saver="relu")), explain(rule, found, likely=True)):
        assert guess.cause.startswith("Most likely, ")


@pytest.mark.parametrize(
    ("facts", "said", "unsaid"),
    [
        (Facts("relu", "output", "+=", (1, 10)), "valid before", "will not help"),
        (Facts("relu", "output", "+=", (1, 9)), "In-place `relu`", "valid before"),
        (Facts("relu_", "output", "+=", (2, 1)), "will not help", "valid before"),
        (Facts("sigmoid", "output", "+=", (2, 1)), "will not help", "1.10"),
        (Facts("relu", "input", "+=", (1, 9)), "Up to torch 1.9", "valid before"),
        (Facts("cumprod", "output", "+=", (2, 1)), "no need to downgrade", "will not help"),
    ],
)
def test_the_history_is_that_of_the_saver_and_version(facts, said, unsaid):
    why = explain("write-after-activation", facts).why_now
    assert said in why
    assert unsaid not in why


@pytest.mark.parametrize("rule", [None, "step-before-backward", "graph-carried-across-iterations"])
def test_a_downgrade_for_step_is_warned_against(rule):
    assert "silently wrong" in explain(rule, Facts("linear", "weight", "step()", (1, 8))).why_now
    assert "1.5" not in explain(rule, Facts("linear", "weight", "step()", (1, 4))).why_now


def test_an_unknown_rule_lists_the_known():
    with pytest.raises(RuleError, match="no rule 'relu'; the rules are write-after-activation"):
        explain("relu", Facts())
