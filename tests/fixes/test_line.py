"""A fix for a line that only a run-time trace names."""

import pytest

from bot.fixes import propose_for_line
from bot.fixes.request import Refusal
from bot.source import SourceTree

MODULE = """class Net:
    def __init__(self):
        self.drop = nn.Dropout(0.1, inplace=True)

    def forward(self, x):
        {}
        return x
"""


def proposed(source, line):
    return propose_for_line(SourceTree.from_files({"net.py": source.encode()}), "net.py", line)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("x -= a - b", "x = x - (a - b)"),
        ("x.unsqueeze_(0)", "x = x.unsqueeze(0)"),
        ("x[x < 0] = 0", "x = x.clone()"),
        ("x = self.drop(x)", "nn.Dropout(0.1, inplace=False)"),
    ],
)
def test_it_is_offered_for_review(statement, expected):
    fix = proposed(MODULE.format(statement), 6)
    assert expected.encode() in fix.changes[0].after
    assert fix.safety == "review"
    assert "traced line alone" in fix.caveats[0]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (MODULE.format("self.queue[:, 0] = x"), 6),
        (MODULE.format("self.drop(x)"), 6),
        (MODULE.format("optimizer.step()"), 6),
        (MODULE.format("x[:, 1] = f(x[:, 0])"), 6),
        (MODULE.format("y = x.add_(1)"), 6),
        ("def shift(x):\n    x += 1\n    print(x)\n", 2),
        ("for p in ps:\n    p -= 1\n    print(p)\n", 2),
        ("with torch.no_grad():\n    w -= 1\nprint(w)\n", 2),
        ("x += 1\n", 9),
        ("\0\0\0", 1),
    ],
)
def test_a_write_that_is_made_for_its_effect_gets_no_diff(source, line):
    assert isinstance(proposed(source, line), Refusal)
