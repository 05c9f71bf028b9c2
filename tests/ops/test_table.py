"""Holds the table to the installed torch by writing a tensor and running backward; the generator uses hooks."""

import inspect
import itertools
import json

import pytest
import torch
from torch import nn

from bot.autograd.ops import lookup, node_stem, probed_releases, spell
from bot.autograd.ops.data import FOLDER
from bot.replay.generate import build_table, differences
from bot.replay.samples import SAMPLES
from bot.replay.samples.model import public_function
from tests.ops.installed import INSTALLED, installed_ops

pytestmark = pytest.mark.filterwarnings("ignore")


def run(name, needs_grad):
    sample = SAMPLES[name]
    tensors = {
        operand: [tensor.requires_grad_(operand in needs_grad).clone() for tensor in group]
        for operand, group in sample.tensors().items()
    }
    return tensors, sample.main_item(sample.call(tensors))


def error_after_writing(written, result):
    used = result.clone()
    with torch.no_grad():
        for tensor in written:
            tensor.copy_(tensor.clone())
    try:
        used.backward(torch.ones_like(used))
    except RuntimeError as error:
        # The second text replaces the first where the saved tensor is an item of unbind().
        assert "modified by an inplace operation" in str(error) or "is a view and its base" in str(error)
        return str(error)
    return None


def mixes(operands):
    if len(operands) > 3:
        return [{operand} for operand in operands] + [set(operands)]
    return [set(mix) for size in (1, 2, 3) for mix in itertools.combinations(operands, size)]


def test_a_write_breaks_backward_exactly_where_the_table_says():
    wrong, checked = [], 0
    for op in installed_ops():
        targets = list(op.operands[1:] if op.result == "inplace" else op.operands)
        targets += [] if op.result.startswith("view") else ["result"]
        for needs_grad, target in itertools.product(mixes(sorted(op.differentiable)), targets):
            tensors, result = run(op.name, needs_grad)
            breaks = error_after_writing(tensors.get(target, [result]), result) is not None
            checked += 1
            if breaks != bool(op.saves.get(target, set()) & needs_grad):
                wrong.append((op.name, target, sorted(needs_grad), breaks))
    assert wrong == []
    assert checked > 2000


def test_results_share_a_version_counter_exactly_where_the_table_says():
    wrong = []
    for op in installed_ops():
        tensors, result = run(op.name, ())
        first = tensors[op.operands[0]][0]
        wrote, before = first._version > 0 and result is first, result._version
        first.copy_(first.clone())
        observed = "inplace" if wrote else "view" if result._version > before else "fresh"
        if observed != op.result.removesuffix("-or-copy"):
            wrong.append((op.name, observed))
    assert wrong == []


def test_errors_print_the_node_as_spell_predicts():
    savers = [op for op in installed_ops() if "result" in op.saves]
    assert len(savers) > 50
    for op in savers:
        _, result = run(op.name, op.differentiable)
        message = error_after_writing([result], result)
        printed = message.partition(" which is output ")[2].partition(" of ")[2].partition(",")[0]
        assert printed == spell(op.node, INSTALLED), op.name
        assert node_stem(printed) == node_stem(op.node)


@pytest.mark.parametrize(
    ("name", "module", "shape"),
    [
        ("linear", nn.Linear(3, 5), (2, 3)),
        ("conv1d", nn.Conv1d(3, 5, 2), (2, 3, 4)),
        ("conv2d", nn.Conv2d(3, 5, 2), (2, 3, 4, 4)),
        ("batch_norm", nn.BatchNorm1d(3), (2, 3)),
        ("layer_norm", nn.LayerNorm(3), (2, 3)),
        ("lstm", nn.LSTM(3, 5), (4, 2, 3)),
        ("gru", nn.GRU(3, 5), (4, 2, 3)),
        ("rnn", nn.RNN(3, 5), (4, 2, 3)),
        ("lstm_cell", nn.LSTMCell(3, 5), (2, 3)),
        ("gru_cell", nn.GRUCell(3, 5), (2, 3)),
        ("rnn_cell", nn.RNNCell(3, 5), (2, 3)),
    ],
)
def test_modules_behave_as_their_rows(name, module, shape):
    op = lookup(name, INSTALLED)
    for target in ("input", "weight", "result"):
        given = torch.ones(shape, requires_grad=True).clone()
        result = SAMPLES[name].main_item(module(given))
        written = {"input": [given], "weight": list(module.parameters()), "result": [result]}[target]
        message = error_after_writing(written, result)
        assert (message is not None) == (target in op.saves), target
        if target == "weight":
            assert ("which is output" in message) == ("weight" in op.saved_as)


def test_linear_saves_its_weight_transposed_and_a_batched_input_flattened():
    assert lookup("linear", INSTALLED).saved_as == {"weight": "transposed", "input": "flattened"}
    layer, given = nn.Linear(3, 5), torch.ones(2, 4, 3, requires_grad=True).clone()
    assert "[3, 5]" in error_after_writing([layer.weight], layer(given))
    assert "[8, 3]" in error_after_writing([given], layer(given))


def test_parameter_names_are_the_keywords_that_torch_accepts():
    # These take any number of arguments, or are documented with other names than they accept.
    positional_only = {"view", "einsum", "copy_", "sparse.mm"}
    for op in installed_ops():
        name, sample = op.name, SAMPLES[op.name]
        if sample.function or name in positional_only:
            continue
        function, given = public_function(name), dict(sample.arguments)
        for operand, group in sample.tensors().items():
            given[operand] = group if sample.operands[operand].is_list else group[0]
        function(given.pop(sample.params[0]), **given)
        declared = list(inspect.signature(function).parameters) if inspect.isfunction(function) else ["args"]
        if "args" not in declared:
            assert declared[1 : len(sample.params)] == list(sample.params[1:]), name


@pytest.mark.skipif(probed_releases()[-1] != INSTALLED, reason="the table was generated on another release")
def test_the_committed_table_is_what_the_generator_writes():
    assert json.loads((FOLDER / "table.json").read_text()) == build_table()


def test_history_keeps_only_differences_and_groups_equal_ones():
    table = {"a": {"node": "A", "saves": {}}, "b": {"node": "B", "saves": {}}}
    old = {"a": {"node": "Old", "saves": {}}}
    assert differences(table, {"1.7.1": old, "1.9.1": old, "2.1.2": table}) == {
        "a": [{"in": ["1.7.1", "1.9.1"], "set": {"node": "Old"}}]
    }
