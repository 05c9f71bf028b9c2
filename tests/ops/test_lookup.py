import subprocess
import sys
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.autograd.ops import Op, lookup, node_stem, op_names, probed_releases, spell
from bot.autograd.ops.data import load

versions = st.tuples(st.integers(0, 3), st.integers(0, 15))


@pytest.mark.parametrize(
    ("name", "torch", "saved"),
    [
        ("relu", (0, 4), {"input"}),
        ("relu", (1, 9), {"input"}),
        ("relu", (1, 10), {"result"}),
        ("relu", (3, 0), {"result"}),
        ("relu_", (1, 9), {"result"}),
        ("relu6_", (1, 9), {"result"}),
        ("relu6_", (1, 10), set()),
        ("softmax", (1, 10), {"input", "result"}),
        ("softmax", (2, 1), {"result"}),
        ("elu", (1, 7), {"result"}),
        ("elu", (1, 9), {"input"}),
        ("mean", (1, 10), set()),
        ("mean", (2, 1), {"input"}),
        ("mean", (2, 12), set()),
        ("stack", (1, 5), set()),
        ("stack", (1, 7), {"tensors"}),
        ("stack", (2, 1), set()),
        ("hardsigmoid", (1, 5), {"result"}),
        ("hardsigmoid", (1, 7), {"input"}),
        ("l1_loss", (1, 10), {"input", "target"}),
        ("l1_loss", (2, 1), set()),
        ("mul_", (2, 13), {"other"}),
        ("batch_norm", (2, 13), {"input", "weight", "running_mean", "running_var"}),
    ],
)
def test_what_is_saved_by_release(name, torch, saved):
    assert set(lookup(name, torch).saves) == saved


def test_linear_stopped_saving_what_it_does_not_need():
    assert "weight" in lookup("linear", (1, 7)).saves["weight"]
    assert lookup("linear", (1, 9)).saves["weight"] == {"input"}


@pytest.mark.parametrize(("device", "saved"), [("cuda", True), ("cuda:1", True), ("cpu", False), (None, False)])
def test_cudnn_saves_a_grus_output(device, saved):
    assert ("result" in lookup("gru", (2, 13), device).saves) is saved


def test_an_unknown_name_has_no_row():
    assert lookup("__import__", (2, 13)) is None


def test_every_row_is_consistent_on_every_release_and_device():
    for name in op_names():
        for torch in [(1, 4), (1, 5), *probed_releases()]:
            for op in (lookup(name, torch), lookup(name, torch, "cuda")):
                assert op.differentiable <= set(op.operands) <= set(op.params), op
                assert set(op.saved_as) <= set(op.saves) <= {*op.operands, "result"}, op
                assert all(causes and causes <= op.differentiable for causes in op.saves.values()), op
                assert (op.node is None) == (not op.differentiable), op
                assert op.result != "inplace" or op.operands[0] not in op.saves, op


def test_written_notes_name_real_ops_and_fields():
    for note in load("notes")["notes"]:
        assert set(note) <= {"ops", "device", "from", "until", "basis", "set"}
        assert note["basis"] in ("observed", "read", "inferred")
        assert set(note["ops"]) <= set(op_names())
        assert set(note["set"]) <= {field.name for field in fields(Op)}


@pytest.mark.parametrize(
    ("node", "old", "new", "stem"),
    [
        ("SigmoidBackward0", "SigmoidBackward", "Sigmoid", "Sigmoid"),
        ("MulBackward0", "MulBackward0", "Mul", "Mul"),
        ("LeakyReluBackward1", "LeakyReluBackward1", "LeakyRelu1", "LeakyRelu"),
        ("TBackward0", "TBackward", "T", "T"),
        ("Log1PBackward0", "Log1PBackward", "Log1P", "Log1P"),
        ("Atan2Backward0", "Atan2Backward", "Atan2", "Atan2"),
        ("Expm1Backward0", "Expm1Backward", "Expm1", "Expm1"),
        ("Col2ImBackward0", "Col2ImBackward", "Col2Im", "Col2Im"),
        ("Warp2Backward", "Warp2Backward", "Warp2", "Warp2"),
        ("torch::autograd::CopySlices", "torch::autograd::CopySlices", "torch::autograd::CopySlices", "CopySlices"),
        ("torch::autograd::CopyBackwards",) * 3 + ("CopyBackwards",),
    ],
)
def test_the_three_spellings(node, old, new, stem):
    assert [spell(node, torch) for torch in ((1, 9), (1, 10), (2, 12), (2, 13))] == [old, node, node, new]
    assert {node_stem(name) for name in (node, old, new)} == {stem}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(sorted(op_names())), versions, st.sampled_from([None, "cuda"]))
def test_a_stem_survives_every_spelling(name, torch, device):
    node = lookup(name, torch, device).node or "torch::autograd::AccumulateGrad"
    assert node_stem(spell(node, torch)) == node_stem(node)


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_a_stem_is_part_of_whatever_was_pasted(text):
    assert node_stem(text) in text


def test_everything_but_replay_itself_works_without_torch():
    program = """
import sys
sys.modules["torch"] = None
from bot.model.kinds import Chain, Kind
from bot.autograd.ops import lookup
from bot.replay import replay, warm_up
warm_up()
chain = Chain(Kind.OUTPUT_WRITE, "relu", "result", frozenset({"input"}), (), (), ("add_",), True)
outcome = replay(chain, None, None, None)
print(lookup("relu", (2, 0)).node, outcome.status, outcome.detail)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("ReluBackward0 not-applicable")
    assert "torch extra" in printed
