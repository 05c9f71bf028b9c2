"""What `trace --fix` accepts and rejects, on real torch."""

import re
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from typer.testing import CliRunner

from bot.cli import mend
from bot.cli.trace import trace
from bot.fixes.diff import unified_diff
from bot.internal_errors import STRICT
from bot.model.diagnosis import FileChange, Fix
from bot.model.kinds import Strategy
from bot.trace import candidates, mending
from bot.trace.record import Record
from tests.programs.runner import PROGRAMS, difference, run
from tests.trace.warm import WarmRerunner

HEAD = "import torch\nfrom torch import nn\n"
LOOP = """
first, last = nn.Linear(4, 30), nn.Linear(30, 1)
optimizer = torch.optim.SGD([*first.parameters(), *last.parameters()], lr=0.1)
for step in range(10**9):
    x = torch.randn(5, 4)
    hidden = first(x).tanh()
    alias = hidden
    hidden += 1
    loss = last(alias).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
RIGHT = (".tanh()", ".tanh().clone()")
LOSES_ALIAS = ("hidden += 1", "hidden = hidden + 1")
DETACHES = (".tanh()", ".tanh().detach()")


def edited(source, *pairs):
    for old, new in pairs:
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.fixture
def fix(tmp_path, monkeypatch):
    """Runs the command on a program. `offer` lists the edits to try in place of ours, and () leaves the guesses."""
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setattr(mend, "Rerunner", WarmRerunner)
    (tmp_path / "logs").mkdir()
    monkeypatch.setattr(mend, "tempfile", SimpleNamespace(mkdtemp=lambda prefix: tmp_path / "logs"))

    def invoke(source, *options, offer=None, changes_training=False, others=()):
        files = {"train.py": HEAD + textwrap.dedent(source), **dict(others)}
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

        def offered(fault, tree, *_):
            for pair in offer:
                change = FileChange("train.py", tree.read("train.py"), edited(tree.text("train.py"), pair).encode())
                patch = Fix("review", Strategy.REORDER, "Do it.", ("It differs.",), unified_diff([change]), (change,))
                yield candidates.Candidate(patch, changes_training)

        if offer is not None:
            monkeypatch.setattr(*((mend, "candidates_for") if offer else (candidates, "read_candidates")), offered)
        app = typer.Typer()
        app.command()(trace)
        done = CliRunner().invoke(app, ["--fix", *options, "--", "python", "train.py"], catch_exceptions=False)
        now = {name: (root / name).read_text() for name in files}
        assert (done.exit_code == 0) == (now != files), done.stderr
        assert bool(done.stdout) == ("verified:" in done.stderr)
        said = " ".join(done.stderr.split())
        rejections = re.findall(r"rejected: (.*)", done.stderr)
        return SimpleNamespace(status=done.exit_code, said=said, rejections=rejections, source=now["train.py"])

    return invoke


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("residual_after_relu", "identical"),
        ("helper_writes_callers_tensor", "identical"),
        ("ema_teacher_updated_early", "identical"),
        ("gan_generator_first", "identical"),
        ("gan_discriminator_first", "different"),
        ("old_policy_keeps_graph", "different"),
    ],
)
def test_example_programs_are_mended(fix, name, result):
    program = next(program for program in PROGRAMS if program.name == name)
    files = {path: content.decode() for path, content in program.files.items()}
    done = fix(files.pop("program.py"), others=files)
    assert f"verified: {result}" in done.said
    assert any(difference(run("train.py").result, run(one).result) is None for one in program.references)


def test_a_failing_analysis_leaves_the_guesses_but_is_raised_in_strict_mode(fix, monkeypatch):
    monkeypatch.setattr(candidates, "read_candidates", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fix(LOOP)
    monkeypatch.delenv(STRICT)
    done = fix(LOOP)
    assert "could not be analysed: ZeroDivisionError" in done.said and "verified: identical" in done.said


def test_wrong_patches_are_rejected_and_the_next_is_tried(fix):
    raises, useless = ("hidden += 1", "hidden = hidden.no_such()"), ("randn(5, 4)", "randn(5, 4).clone()")
    infinite, stops = ("hidden += 1", "alias = hidden / 0"), ("hidden += 1", "break")
    wrong_gradient = (".tanh()", ".tanh()\n    hidden = 2 * hidden - hidden.detach()")
    done = fix(LOOP, offer=[LOSES_ALIAS, DETACHES, raises, useless, infinite, stops, wrong_gradient, RIGHT])
    expected = [
        "the loss of backward pass 1 is ",
        "Linear.weight #1 and 1 more get no gradient any more",
        "AttributeError: 'Tensor' object has no attribute 'no_such'",
        "the error is still there",
        "a loss is not finite",
        "the run ends early",
        "the gradient of Linear.weight #1 at step 1 of optimizer 1 differs by",
    ]
    assert [part in reason for part, reason in zip(expected, done.rejections, strict=True)] == [True] * 7
    assert done.source == HEAD + edited(LOOP, RIGHT)
    assert "equal the reference run's exactly" in done.said


def test_a_patch_that_may_change_training_may_not_stop_it_or_change_the_forward_pass(fix):
    done = fix(LOOP, offer=[DETACHES, LOSES_ALIAS], changes_training=True)
    assert "no gradient any more" in done.rejections[0]
    assert "changes the first loss" in done.rejections[1]
    assert "No verified patch: each one tried was rejected (2 in all)." in done.said


@pytest.mark.parametrize(
    ("reader", "reason"),
    [
        ("print(f'{alias.mean():.3f}')", "that <module> in train.py reads"),
        ("last.seen += alias.detach().sum()", "the last value of Linear.seen #1"),
    ],
)
def test_a_write_that_only_a_metric_or_a_buffer_sees_is_not_lost(fix, reader, reason):
    buffer = ("optimizer = ", "last.register_buffer('seen', torch.zeros(()))\noptimizer = ")
    source = edited(LOOP, buffer, ("loss = last(alias)", f"{reader}\n    loss = last(hidden)"))
    done = fix(source, offer=[LOSES_ALIAS, RIGHT])
    assert (done.status, len(done.rejections)) == (0, 1)
    assert reason in done.rejections[0]


@pytest.mark.parametrize(("steps", "status"), [("2", 0), ("3", 1)])
def test_steps_are_counted_from_the_failure(fix, steps, status):
    source = edited(LOOP, ("hidden += 1", "if step >= 7: hidden += 1"), ("(alias)", "(alias if step > 9 else hidden)"))
    assert fix(source, "--steps", steps, offer=[LOSES_ALIAS]).status == status


def test_errors_are_mended_one_after_another_though_the_program_catches_them(fix):
    source = """
        w = torch.randn(20, requires_grad=True)
        for step in range(10**9):
            try:
                a = w.exp()
                a += 1
                b = a.sigmoid()
                if step > 1:
                    b *= 2
                b.sum().backward()
            except BaseException:
                continue
    """
    done = fix(source, offer=())
    assert done.source == HEAD + edited(textwrap.dedent(source), *((op, op + ".clone()") for op in ("exp()", "oid()")))
    assert "Compared were losses: 6, gradients: 5." in done.said


@pytest.mark.parametrize(
    "seeding",
    [
        "pass",
        "torch.manual_seed(time.time_ns()); numpy.random.seed(time.time_ns() % 2**32); random.seed(time.time())",
        "torch.seed(); numpy.random.seed(); random.seed()",
    ],
)
def test_every_run_gets_the_same_random_numbers(fix, seeding):
    draws = "random.random() + numpy.random.rand() + numpy.random.default_rng().random()"
    source = f"import numpy, random, time\n{seeding}" + edited(LOOP, ("randn(5, 4)", f"randn(5, 4) * ({draws})"))
    assert "equal the reference run's exactly" in fix(source, offer=[RIGHT]).said


def test_a_program_that_is_not_deterministic_gets_its_patch_unwritten(fix, tmp_path):
    source = "import os" + edited(LOOP, ("randn(5, 4)", "tensor(list(os.urandom(20))).view(5, 4) / 255"))
    done = fix(source, offer=[DETACHES, RIGHT])
    assert (done.status, len(done.rejections)) == (1, 1)
    assert "not comparable" in done.said
    assert "The program is not deterministic" in done.said
    assert "+    hidden = first(x).tanh().clone()" in (tmp_path / "logs" / "patch.diff").read_text()


def test_rounding_and_a_timing_do_not_reject_a_patch(fix):
    """Adam makes whole steps of the rounding in the gradient of a bias before a batch norm."""
    source = "import time" + edited(
        LOOP,
        ("first, last = nn.Linear(4, 30)", "first, last = nn.Sequential(nn.Linear(4, 30), nn.BatchNorm1d(30))"),
        ("SGD", "Adam"),
        ("lr=0.1", "lr=0.001"),
        ("optimizer.step()", "optimizer.step(); torch.tensor(time.time_ns() % 10**6).item()"),
    )
    done = fix(source, offer=[(".tanh()", ".tanh() * 3 / 3")])
    assert "verified: identical" in done.said
    assert "exactly" not in done.said


@pytest.mark.parametrize(("factor", "said"), [("float('nan')", "a loss is not finite"), ("0", "No gradient to")])
def test_a_reference_without_numbers_proves_nothing(fix, factor, said):
    done = fix(edited(LOOP, ("square().mean()", f"square().mean() * {factor}")), offer=[LOSES_ALIAS])
    assert done.status == 1
    assert said in done.said


def test_a_compiler_finds_tensors_as_torch_made_them(fix):
    check = "torch.compile(disable=True)\nassert torch.Tensor.item is torch._C.TensorBase.item"
    assert fix(check + LOOP, offer=[RIGHT]).status == 0


def test_a_pass_that_a_compiler_only_traces_is_not_counted(fix):
    traced = "with torch._subclasses.FakeTensorMode():\n    torch.ones(2, requires_grad=True).sum().backward()"
    assert (
        "exactly. Compared were losses: 4, gradients: 12, parameters and buffers: 4. Fix"
        in fix(traced + LOOP, offer=[RIGHT]).said
    )


def test_without_hooks_there_is_no_reference(fix, monkeypatch):
    real = WarmRerunner.run

    def on_an_old_torch(rerunner, setup, on_step):
        return Record(rerunner.folder, status=1, lacks_hooks=True) if setup.copies else real(rerunner, setup, on_step)

    monkeypatch.setattr(WarmRerunner, "run", on_an_old_torch)
    done = fix(LOOP, offer=[RIGHT])
    assert done.status == 1
    assert "There is no reference run, since this torch has no `saved_tensors_hooks`" in done.said


def test_an_exception_beyond_the_error_is_named(fix):
    done = fix(LOOP + "    {}['epoch']\n")
    assert done.status == 1
    assert "with or without the patch the program then ended with status 1: KeyError: 'epoch'" in done.said


BLOCK = """
import threading
from torch.utils.checkpoint import checkpoint
layer, x = nn.Linear(4, 30), torch.randn(5, 4, requires_grad=True)
def block(x):
    hidden = layer(x).tanh()
    alias = hidden
    hidden += 1
    return hidden.square() + (alias - alias.detach()) * alias.detach()
def train():
    block(x).sum().backward()
"""


@pytest.mark.parametrize(
    "use",
    [
        "checkpoint(block, x, use_reentrant=True).sum().backward()",
        "thread = threading.Thread(target=train); thread.start(); thread.join()",
        "torch.func.grad(torch.sum)(torch.ones(2)); train()",
        "(torch.autograd.grad(block(x).sum(), x, create_graph=True)[0].square().sum()).backward()",
        "with torch.autograd.graph.save_on_cpu():\n    early = block(x)\n(early + block(x)).sum().backward()",
        "torch.optim.LBFGS(layer.parameters(), max_iter=1).step(lambda: train() or 1.0)",
    ],
)
def test_the_reference_holds_wherever_autograd_runs(fix, use):
    done = fix(BLOCK + use, offer=[LOSES_ALIAS, RIGHT])
    assert (done.status, len(done.rejections)) == (0, 1), done.said
    assert "equal the reference run's exactly" in done.said


CUSTOM = """
class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(result := x.exp())
        return result
    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0]
y = Exp.apply(torch.randn(3, requires_grad=True))
y += 1
y.sum().backward()
"""
GAN = """
g, d = nn.Linear(3, 5), nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1))
for_g, for_d = torch.optim.SGD(g.parameters(), lr=0.1), torch.optim.SGD(d.parameters(), lr=0.1)
for _ in range(3):
    score = d(g(torch.randn(6, 3)))
    for_d.zero_grad()
    score.sigmoid().mean().backward(retain_graph=True)
    for_d.step()
    for_g.zero_grad()
    score.square().mean().backward()
    for_g.step()
"""


@pytest.mark.parametrize(
    ("source", "mended"),
    [
        (CUSTOM, "y = y + 1"),
        (
            "x = nn.Linear(2, 3)(torch.randn(4, 2))\nx[:, 0] = x[:, 1] * x[:, 2]\nx.sum().backward()",
            "x[:, 1].clone() * x[:, 2].clone()",
        ),
        (
            "net = nn.Sequential(nn.Linear(2, 9), nn.ReLU(True), nn.Dropout(0.5, True))\n"
            "net(torch.randn(4, 2)).sum().backward()",
            "nn.ReLU(True), nn.Dropout(0.5, False)",
        ),
        (GAN, "if p.requires_grad])\n    for_d.step()"),
    ],
    ids=["out of place", "clone the operands", "drop the flag", "move the step"],
)
def test_guesses_mend_what_reading_does_not(fix, source, mended):
    done = fix(source, offer=())
    assert "verified: identical" in done.said
    assert mended in done.source
    if source is GAN:  # the popular fix, which only moves the step, lets the generator's loss train the discriminator
        assert "at step 1 of optimizer 2 differs" in done.rejections[-1]


def test_an_installed_package_is_never_patched(fix):
    library = "def twice(x):\n    y = x.exp()\n    y *= 2\n    return y\n"
    source = """
        import sys; sys.path.append("env/site-packages")
        from library import twice
        twice(torch.ones(2, requires_grad=True)).sum().backward()
    """
    done = fix(source, others={"env/site-packages/library.py": library})
    assert Path("env/site-packages/library.py").read_text() == library
    assert done.status == 0 and "saved_tensors_hooks" in done.source
    assert "library.py:3: (not this folder's source)" in done.said


@pytest.mark.parametrize("after_the_runs", [False, True])
def test_a_file_that_is_edited_meanwhile_is_kept(fix, monkeypatch, after_the_runs):
    owner, name = (mend, "_report") if after_the_runs else (mend._Session, "trying")

    def edit(*_):
        with open("train.py", "a") as file:
            file.write("# mine\n")

    monkeypatch.setattr(owner, name, edit)
    with pytest.raises(AssertionError, match=r"train.py (has changed since|was edited meanwhile)"):
        fix(LOOP, offer=[RIGHT])
    with open("train.py") as file:
        assert file.read() == HEAD + LOOP + "# mine\n"


def test_a_patched_run_that_hangs_is_rejected(fix, monkeypatch):
    monkeypatch.setattr(mending, "_SPARE_SECONDS", 0)
    monkeypatch.setattr(mending, "_SLOWDOWN", 1)
    done = fix(LOOP, offer=[("hidden += 1", "__import__('time').sleep(999)")])
    assert "had not got there after" in done.rejections[0]
