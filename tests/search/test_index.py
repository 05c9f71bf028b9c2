"""Which lines count as possible writes, and which of them need no run."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.engine.codebase import Codebase
from bot.search.index import ruling_by_syntax, writes_in
from bot.search.outline import Outline
from tests.diagnosis.support import tree_of

WRITES = {
    "y += x": "augmented",
    "y //= 2": "augmented",
    "y[:, 0] = x": "item",
    "y[0], z = f(x)": "item",
    "y.clamp_(0, 1)": "method",
    "torch.add(x, x, out=y)": "method",
    "act = nn.ReLU(inplace=True)": "flag",
    "act = nn.LeakyReLU(0.2, True)": "flag",
    "y = F.dropout(y, inplace=flag)": "flag",
    "layer.inplace = True": "flag",
    "solver.step()": "step",
    "net.load_state_dict(old)": "load",
    "net = DistributedDataParallel(net)": "ddp",
}
OTHERS = [
    "y = y + x  # y += x",
    "note = 'y += x'",
    'note = """\ny.add_(x)\n"""',
    "same = y[0] == x",
    "small = y <= x",
    "sizes: list[int] = []",
    "y.requires_grad_()",
    "act = nn.ReLU(inplace=False)",
    "net.train(True)",
    "layer = nn.Dropout(p=dropout)",
]


def indexed(text):
    return writes_in(Outline(Codebase(tree_of({"a.py": text}))), "a.py")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([*WRITES, *OTHERS]), max_size=12), st.sampled_from(["\n", "\r\n", "\r"]))
def test_every_write_is_listed_on_its_line_and_nothing_else(statements, ending):
    text = "\n".join(statements)
    starts = [node.lineno for node in ast.parse(text).body]
    expected = {line: WRITES[one] for line, one in zip(starts, statements, strict=True) if one in WRITES}
    assert {line: one.syntax for line, one in indexed(text.replace("\n", ending)).items()} == expected


@pytest.mark.parametrize(
    ("statement", "is_refuted"),
    [
        ("log['loss'] = y", True),
        ("text += f'{y}'", True),
        ("layers += [y]", True),
        ("weight.data.mul_(0.9)", True),
        ("log['loss'][0] = y", False),
        ("log['loss'] += y", False),
        ("log['loss'] = y.relu_()", False),
        ("self.data.mul_(0.9)", False),
        ("weight.copy_(other.data)", False),
    ],
)
def test_syntax_refutes_only_what_cannot_change_a_counted_tensor(statement, is_refuted):
    assert (ruling_by_syntax(indexed(statement)[1]) is not None) == is_refuted
