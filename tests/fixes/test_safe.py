"""A `safe` patch keeps a program's meaning under every option and in eval mode. Real torch is the judge."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.autograd import precision
from bot.autograd.ops import lookup
from bot.doctor import diagnose
from bot.fixes.sharing.ops import MAY_RETURN_INPUT
from bot.model.versions import CURRENT_TORCH
from bot.report import parse_report
from bot.source import SourceTree
from tests.differential.patches import HOLDERS, difference, generate, program, try_patch
from tests.fixes.patching import as_written, patch, script_in
from tests.programs import runner

RELU = "h = torch.relu(self.a(x))"
CLONED = [f"{RELU}.clone()"]
SUM = ["h = h + g"]


def added(*lines, setup=""):
    trial = try_patch(program(*lines, setup=setup))
    assert trial.outcome == "safe", trial
    return [line[1:].strip() for line in trial.detail.splitlines() if line.startswith("+")]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_no_safe_patch_for_a_generated_program_is_wrong(seed):
    trial = try_patch(generate(seed))
    assert trial.outcome != "wrong", generate(seed) + trial.detail


@pytest.mark.parametrize(
    ("lines", "wrong"),
    [
        (("k = h", "h += g", "if args.aux:\n    extra = k"), "h = h + g"),
        (("h += self.wide",), "h = h + self.wide"),
    ],
)
def test_the_oracle_rejects_a_patch_that_differs_in_one_option_or_in_dtype(lines, wrong):
    source = program(RELU, *lines)
    write = next(line for line in lines if "+=" in line)
    assert "differs" in difference(source, source.replace(write, wrong))


@pytest.mark.parametrize(
    ("keep", "read"), [pair for pair in HOLDERS[:-3:2] if pair[0][6:] not in ("h.clone()", "h * 2")]
)
def test_a_holder_that_only_another_option_reads_still_sees_the_write(keep, read):
    reader = f"if args.aux:\n    extra = {read.format(k='k')}"
    assert added(RELU, keep.format(k="k"), "h += g", reader) == CLONED


@pytest.mark.parametrize(
    "lines",
    [
        ("k = h", "extra = k * 2", "h += g"),
        ("k = h", "h += g", "k = g", "extra = k"),
        ("k = h", "h += g", "extra = k.shape[0]"),
        ("k = [h, g]", "extra = torch.stack(k).sum()", "h += g"),
        ("h = same(h)", "h += g"),
        ("k = h[torch.tensor([0, 1, 2])]", "h += g", "extra = k"),
        ("print(h.mean())", "h += g"),
    ],
)
def test_what_has_let_go_of_the_tensor_does_not_cost_a_clone(lines):
    assert added(RELU, *lines) == SUM


@pytest.mark.parametrize(
    ("operand", "expected"),
    [
        ("self.narrow", "h = h + self.narrow"),
        ("torch.tensor([1.0, 2.0, 3.0, 4.0])", "h = h + torch.tensor([1.0, 2.0, 3.0, 4.0])"),
        ("self.table.float()", "h = h + self.table.float()"),
        ("self.wide.sum()", "h = h + self.wide.sum()"),
        ("self.table", "h = h.clone()"),
        ("g * self.wide", "h = h.clone()"),
        ("g.to(torch.float64)[:1]", "h = h.clone()"),
        ("torch.ones_like(self.wide)", "h = h.clone()"),
        ("(g.double() if args.aux else g)", "h = h.clone()"),
    ],
)
def test_only_an_operand_that_may_be_wider_rules_out_the_plain_sum(operand, expected):
    assert added(RELU, f"h += {operand}") == [expected]


def test_a_statement_that_saves_what_it_writes_keeps_its_dtype_by_a_cast():
    assert added("h += self.b(h) * self.wide") == ["h = (h + self.b(h) * self.wide).to(h.dtype)"]


@pytest.mark.parametrize("first", sorted(precision.ANY))
@pytest.mark.parametrize("second", sorted(precision.ANY))
def test_promotion_agrees_with_torch(first, second):
    real = torch.promote_types(getattr(torch, first), getattr(torch, second))
    assert precision.promoted([precision.named(first), precision.named(second)]) == {str(real).removeprefix("torch.")}


@pytest.mark.parametrize("name", ["einsum", "to_dense", "conj_physical"])
def test_ops_that_the_table_calls_fresh_can_hand_back_their_input(name):
    x = torch.ones(2, 2)
    result = torch.einsum("ij->ji", x) if name == "einsum" else getattr(x, name)()
    assert lookup(name, CURRENT_TORCH).result == "fresh"
    assert result.data_ptr() == x.data_ptr()
    assert name in MAY_RETURN_INPUT


def test_every_arm_that_writes_is_mended():
    arms = "if args.mode == 'a':\n    h += g\nelif args.aux:\n    h[:, 0] = 0\nelse:\n    h = shift(h, 1)"
    assert sorted(added(RELU, arms)) == ["h = h + g", "h = h.clone()", "t = t + by"]


def test_every_arm_that_saves_gets_its_clone():
    arms = "if args.aux:\n    h = pre.exp()\nelse:\n    h = pre.tanh()"
    assert added(arms, "k = [h]", "h += g", "extra = k[0]") == ["h = pre.exp().clone()", "h = pre.tanh().clone()"]


def test_ops_that_save_one_tensor_share_one_clone():
    lines = ("k = [h]", "extra = h.sin() + h.cos()", "extra = extra + h.square()", "h += g", "extra = extra + k[0]")
    assert added(*lines) == [
        "h_copy = h.clone()",
        "extra = h_copy.sin() + h_copy.cos()",
        "extra = extra + h_copy.square()",
    ]


def test_a_write_between_the_saves_keeps_their_clones_apart():
    lines = ("k = [h]", "extra = h.sin() + h.cos()", "k[0] *= 2", "extra = extra + h.square()", "h += g", "g = k[0]")
    assert not any("h_copy" in line for line in added(*lines, "extra = extra + g"))


def test_a_hook_that_only_looks_does_not_stand_in_the_way():
    setup = "net.act.register_forward_hook(lambda m, i, o: hooked.append(o.sum().item()))"
    assert added("h = self.act(pre)", "h += g", setup=setup) == SUM


def test_a_hook_that_another_option_registers_is_not_passed_over():
    setup = "if args.aux:\n    net.act.register_forward_hook(lambda m, i, o: hooked.append(o))"
    assert try_patch(program("h = self.act(pre)", "h += g", setup=setup)).outcome in ("review", "refused")


def test_a_hook_that_keeps_the_input_of_an_in_place_layer_still_sees_the_write():
    setup = "net.eager.register_forward_hook(lambda m, i, o: hooked.append(i[0]))"
    assert added("h = pre.tanh()", "h = self.eager(h)", setup=setup) == ["h = self.eager(h.clone())"]


def test_a_flag_whose_input_another_option_reads_stays_on():
    lines = ("h = pre.tanh()", "g = self.eager(h)", "extra = g", "if not args.aux:\n    h = g * 1")
    assert added(*lines) == ["h = pre.tanh().clone()"]


RESULT = """
    out.square().sum().backward()
    result = {"out": out, "gradient": layer.weight.grad}
"""
KEPT_SIMPLE = {
    "an item of a local list": ("maps[0] = maps[0] + maps[1]", """
        def fuse(x):
            maps = [layer(x * n).relu() for n in (1, 2)]
            maps[0] += maps[1]
            return torch.cat(maps)

        out = fuse(x)
    """),
    "an attribute that the callee has just set": ("batch.features = batch.features + 1", """
        class Batch:
            features = None

        def encode(batch):
            batch.features = layer(batch.features).relu()
            return batch

        def block(batch):
            batch = encode(batch)
            batch.features += 1
            return batch

        batch = Batch()
        batch.features = x
        out = block(batch).features
    """),
    "a property that makes a new tensor each time": ("return x / self.width + self.width.mul(2)", """
        class Kernel(nn.Module):
            @property
            def width(self):
                return layer.weight[0].exp()

            def forward(self, x):
                return x / self.width + self.width.mul_(2)

        kernel = Kernel()
        out = kernel(x) + kernel(x)
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", KEPT_SIMPLE)
def test_the_common_case_stays_one_line(name, tmp_path):
    line, body = KEPT_SIMPLE[name]
    script = script_in(tmp_path, "layer, x = nn.Linear(4, 4), torch.randn(3, 4)\n", body, RESULT)
    expected, patched = as_written(script), patch(script)
    assert (patched.added, patched.fix.safety) == ([line], "safe")
    assert runner.difference(patched.run.result, expected) is None


def test_what_is_none_in_one_call_is_not_cloned(tmp_path):
    body = """
        def project(x, bias):
            return torch.clamp(layer(x), min=bias, max=torch.ones(4))

        floor = torch.zeros(4)
        out = project(x, floor) + project(x, None)
        with torch.no_grad():
            floor += 1
        out = out + floor
    """
    script = script_in(tmp_path, "layer, x = nn.Linear(4, 4), torch.randn(3, 4)\n", body, RESULT)
    patched = patch(script)  # which runs the patched program, if there is one
    assert "bias.clone()" not in patched.source


def test_a_patch_for_an_old_torch_also_holds_on_the_current_one(tmp_path):
    body = """
        layer, x = nn.Linear(4, 4), torch.randn(3, 4)
        y = layer(x).sigmoid()
        y += 1
        out = layer(y).relu()
        out += 2
    """
    script = script_in(tmp_path, body, RESULT)
    report = (
        "torch==1.8.1\nRuntimeError: one of the variables needed for gradient computation has been modified by an "
        "inplace operation: [torch.FloatTensor [3, 4]], which is output 0 of SigmoidBackward, is at version 1; "
        "expected version 0 instead."
    )
    fix = diagnose(parse_report(report), SourceTree.from_folder(tmp_path)).findings[0].fix
    expected = as_written(script)
    script.write_bytes(fix.changes[0].after)
    assert fix.safety == "safe"
    assert runner.difference(runner.run(script).result, expected) is None


def test_an_arm_that_cannot_be_mended_is_named():
    arms = "if args.aux:\n    self.tail(self.eager(pre))\n    h = pre\nelse:\n    h = pre.tanh()\n    h += 1"
    trial = try_patch(program(arms))
    assert trial.outcome == "review"
    assert "h = h + 1" in trial.detail
    assert "may fail again at `train.py:" in trial.detail
