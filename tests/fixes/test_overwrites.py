"""A fix for a write in the forward pass keeps every value and gradient, whoever else shares the memory."""

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.report import parse_report
from bot.search.runs import Runner
from bot.source import SourceTree
from tests.fixes.patching import as_written, patch, script_in
from tests.programs.runner import ERROR, difference, run

SETUP = """
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    x = torch.randn(3, 4)
"""
RESULT = """
    out.float().square().sum().backward()
    result = {"out": out, "first": first.weight.grad, "second": second.weight.grad}
"""
# The lines that the patch adds, and the program.
CASES = {
    "a write under no_grad stays in the graph": (["y = torch.sigmoid(first(x)).clone()"], """
        y = torch.sigmoid(first(x))
        with torch.no_grad():
            y += 1
        out = second(y)
    """),
    "the receiver is read after its method": (["y = y.clone()"], """
        y = torch.sigmoid(first(x))
        z = y.mul_(2)
        out = second(z) + y
    """),
    "a function writes a global": (["y = torch.sigmoid(first(x)).clone()"], """
        def double():
            y.mul_(2)

        y = torch.sigmoid(first(x))
        double()
        out = second(y)
    """),
    "a chain of methods as a statement": (["y = y.mul(2).add_(1)"], """
        y = torch.sigmoid(first(x))
        y.mul_(2).add_(1)
        out = second(y)
    """),
    "a method with no twin": (["y = y.clone()"], """
        y = torch.sigmoid(first(x))
        y.fill_diagonal_(0)
        out = second(y)
    """),
    "a suite on one line": (["if x.sum() < 99: y = y.clone(); y[:, 0] = 0"], """
        y = torch.sigmoid(first(x))
        if x.sum() < 99: y[:, 0] = 0
        out = second(y)
    """),
    "an operand out of a dictionary": (["energy = kept['y'].clone().pow(2)"], """
        kept = {'y': first(x)}
        energy = kept['y'].pow(2)
        kept['y'][:, 0] = 0
        out = second(kept['y']) + energy
    """),
    "a module's input out of a dictionary": (["side = second(kept['y'].clone())"], """
        kept = {'y': first(x)}
        side = second(kept['y'])
        kept['y'][:, 0] = 0
        out = kept['y'] + side
    """),
    "one of several results": (["y = y.clone()"], """
        y, _ = nn.LSTM(4, 4)(first(x)[None])
        view = y[0]
        y[:, 0] = 0
        out = second(view)
    """),
    "a shared layer is not made to clone for one caller": (["y[:, :4] += b(y[:, 4:].clone())"], """
        class Layer(nn.Module):
            def __init__(self, inner):
                super().__init__()
                self.inner = inner

            def forward(self, x):
                return self.inner(x)

        a = Layer(first)
        b = Layer(second)
        y = torch.cat([a(x), x], dim=1)
        y[:, :4] += b(y[:, 4:])
        out = y
    """),
    "a flag that another method relies on": (["return self.act(torch.tanh(first(x)).clone())"], """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.act = nn.ReLU(inplace=True)

            def forward(self, x):
                return self.act(torch.tanh(first(x)))

            def preview(self, y):
                self.act(y)
                return y

        out = second(Net()(x))
    """),
    "a flag that a loop sets": (["if isinstance(layer, nn.ReLU):"], """
        net = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.2), second)
        for layer in net.modules():
            if isinstance(layer, (nn.ReLU, nn.Dropout)):
                layer.inplace = True
        out = net(x)
    """),
    "a flag that other layers share": (["layers = [first, nn.ReLU(inplace=inplace), nn.Dropout(0.2), second]"], """
        inplace = True
        layers = [first, nn.ReLU(inplace=inplace), nn.Dropout(0.2, inplace=inplace), second]
        out = nn.Sequential(*layers)(x)
    """),
    "a mask of bytes keeps its dtype": (["keep = keep.clone()"], """
        keep = torch.ones(3, 4, dtype=torch.int32)
        y = first(x) * keep
        keep += torch.ones(3, 4, dtype=torch.int64)
        out = second(y) + keep.element_size() + keep
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_kept(name, tmp_path):
    added, body = CASES[name]
    script = script_in(tmp_path, SETUP, body, RESULT)
    expected = as_written(script)
    patched = patch(script)
    assert patched.fix, patched.finding.no_fix_reason
    assert (patched.added, patched.fix.safety) == (added, "safe")
    assert difference(patched.run.result, expected) is None


HELPER = """
    def shifted(y):
        y += 1
        return y

    out = second(shifted(torch.sigmoid(first(x))))
"""


def test_a_helper_with_a_caller_that_did_not_run_keeps_its_write(tmp_path):
    (tmp_path / "evaluate.py").write_text("from program import shifted\n\ndef show(y):\n    shifted(y)\n    print(y)\n")
    patched = patch(script_in(tmp_path, SETUP, HELPER, RESULT))
    assert patched.added == ["out = second(shifted(torch.sigmoid(first(x)).clone()))"]


def test_a_side_effect_on_the_caller_is_kept_and_disclosed(tmp_path):
    body = """
        def energy(y):
            y /= 3
            return y.sum()

        y = torch.sigmoid(first(x))
        out = energy(y) + second(y)
    """
    script = script_in(tmp_path, SETUP, body, RESULT)
    expected = as_written(script)
    patched = patch(script)
    assert difference(patched.run.result, expected) is None
    assert "The patch keeps that" in patched.fix.caveats[0]


def test_a_tensor_that_an_attribute_keeps_is_still_written(tmp_path):
    body = """
        class Net(nn.Module):
            def forward(self, x):
                y = torch.sigmoid(first(x))
                self.last = y
                y += 1
                return second(y)

        net = Net()
        out = net(x)
    """
    patched = patch(script_in(tmp_path, SETUP, body, RESULT))
    assert (patched.added, patched.fix.safety) == (["y = torch.sigmoid(first(x)).clone()"], "safe")


def test_no_diff_where_every_edit_would_change_a_value(tmp_path):
    body = """
        y = first(x)
        nn.Sequential(nn.ReLU(inplace=True), nn.Dropout(0.5, inplace=True))(y)
        out = second(y)
    """
    patched = patch(script_in(tmp_path, SETUP, body, RESULT))
    assert patched.fix is None
    assert "rely on this write" in patched.finding.no_fix_reason


def count_analyses(monkeypatch):
    runs, run_entry = [], Runner.rerun
    monkeypatch.setattr(Runner, "rerun", lambda self, *args: runs.append(self) or run_entry(self, *args))
    return lambda: 1 + len(runs)


def test_several_edits_are_checked_in_one_more_analysis(tmp_path, monkeypatch):
    count = count_analyses(monkeypatch)
    body = "y = first(x).relu()\ny += x\nz = second(y).tanh()\nz[:, 0] = 0\nout = z.exp()\nout *= 2\n"
    assert len(patch(script_in(tmp_path, SETUP, body, RESULT)).added) == 3
    assert count() == 2


NAMES = st.sampled_from("abc")
STATEMENTS = st.builds(
    str.format,
    st.sampled_from(
        [
            "{0} = {1}",
            "{0} = {1}.view(3, 4)",
            "{0} = torch.tanh({1})",
            "{0} = F.relu({1}, inplace=True)",
            "{0} = second({1})",
            "{0} = {1} * {2}",
            "{0} = {1}.mul_(0.5)",
            "{0} = {1}.sigmoid_()",
            "{0} += {1}.cos() - 1",
            "{0} /= {1}.square() + 1",
            "{0}.clamp_(-0.5, 0.5)",
            "{0}[:, 0] = 1",
            "{0}[1] += {1}[0].exp()",
            "{0}[:, :2].mul_(2)",
            "kept.append({0})",
            "kept[0] += 1",
            "for item in kept: item *= 0.5",
        ]
    ),
    NAMES,
    NAMES,
    NAMES,
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STATEMENTS, min_size=2, max_size=7), st.sets(st.sampled_from(["a", "b", "c", "sum(kept)"]), min_size=1))
def test_no_fix_changes_what_a_generated_program_computes(tmp_path_factory, statements, used):
    start = "a, b, c = first(x).tanh(), second(x).exp(), first(x)\nkept = [c]\n"
    end = f"\nout = {' + '.join(sorted(used))} + first(x) + second(x)\n"
    script = script_in(tmp_path_factory.mktemp("program"), SETUP, start + "\n".join(statements) + end, RESULT)
    stderr = run(script).stderr
    assume(ERROR in stderr)
    diagnosis = diagnose(parse_report(stderr), SourceTree.from_folder(script.parent))
    fix = diagnosis.findings[0].fix if diagnosis.verdict is Verdict.LOCATED else None
    assume(fix is not None and fix.safety == "safe")
    expected = as_written(script)
    script.write_bytes(fix.changes[0].after)
    outcome = run(script)
    assert difference(outcome.result, expected) is None, fix.diff + outcome.stderr


@pytest.mark.parametrize(
    ("write", "analyses"), [("y += 1", 1), ("y = nn.Dropout(0.5, inplace=True)(y)", 1), ("y *= layer(x)", 2)]
)
def test_a_patch_is_analysed_again_only_if_it_could_save_an_operand(tmp_path, monkeypatch, write, analyses):
    program = f"""
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    y = layer(x).sigmoid()
    {write}
    y.sum().backward()
    result = [layer.weight.grad]
    """
    count = count_analyses(monkeypatch)

    assert patch(script_in(tmp_path, program)).fix.safety == "safe"
    assert count() == analyses


def test_a_write_that_only_shows_once_many_like_it_are_gone_is_mended_too(tmp_path):
    program = """
    def block(x):
        return layer(x).sigmoid()

    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    first = block(x)
    first -= 1
    total = first
    for _ in range(2):
        for _ in (1, 2, 3, 4, 5, 6, 7):
            y = block(x)
            y += 1
            total = total + y
    total.sum().backward()
    result = [layer.weight.grad]
    """

    assert sorted(patch(script_in(tmp_path, program)).added) == ["first = first - 1", "y = y + 1"]


def test_each_in_place_layer_of_one_sequential_loses_its_flag(tmp_path):
    program = """
    net = nn.Sequential(
        nn.Linear(3, 3), nn.ReLU(), nn.Dropout(inplace=True),
        nn.Linear(3, 3), nn.ReLU(), nn.Dropout(0.1, True),
    )
    net(torch.randn(2, 3)).sum().backward()
    result = [net[0].weight.grad]
    """

    assert patch(script_in(tmp_path, program)).added == [
        "nn.Linear(3, 3), nn.ReLU(), nn.Dropout(),",
        "nn.Linear(3, 3), nn.ReLU(), nn.Dropout(0.1),",
    ]
