"""Patches for leaves, restricted views, inference tensors and overlapping memory, held to references on real torch."""

from pathlib import Path
from textwrap import dedent

import pytest

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.model.kinds import Error
from bot.report import parse_report
from bot.rulebook.rules import load_rules
from bot.source import SourceTree
from tests.fixes.patching import HEAD, git_apply
from tests.programs.runner import difference, run

RULES = Path(__file__).parents[2] / "rules"
ERRORS = (Error.LEAF_WRITE, Error.VIEW_WRITE, Error.INFERENCE_TENSOR, Error.OVERLAPPING_WRITE)
SETUP = "net, head, data = nn.Linear(4, 6), nn.Linear(6, 1), torch.randn(3, 4)\n"
ENDING = """
loss.backward()
result = {"loss": loss.detach(), "weights": [one.detach() for one in (*net.parameters(), *head.parameters())]}
result["gradients"] = [one.grad for one in (*net.parameters(), *head.parameters())]
"""
REVERSE = """
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)
        @staticmethod
        def backward(ctx, gradient):
            return -gradient
"""
# A line that starts with "-" is in the program alone, and one with "+" in its reference.
PATCHED = {
    "neighbouring initialisations": (
        "no-grad safe",
        """
        -net.weight[0] = 0
        -net.bias[:2] += 1
        -head.weight.mul_(2).add_(1)
        +net.weight.data[0] = 0
        +net.bias.data[:2] += 1
        +head.weight.data.mul_(2).add_(1)
        loss = head(net(data)).sum()
        """,
    ),
    "update on the loop's line": (
        "no-grad safe",
        """
        head(net(data)).sum().backward()
        -for p in net.parameters(): p -= 0.1 * p.grad
        +torch.optim.SGD(net.parameters(), lr=0.1).step()
        loss = head(net(data)).sum()
        """,
    ),
    "update of a plain leaf": (
        "no-grad safe",
        """
        w = torch.ones(6, requires_grad=True)
        for _ in range(3):
            (net(data) * w).square().sum().backward()
        -    w -= 0.1 * w.grad
        +    w.data -= 0.1 * w.grad
            w.grad.zero_()
        loss = head(net(data) * w).sum()
        """,
    ),
    "optimizer of the program's own": (
        "no-grad safe",
        """
        class Descent(torch.optim.Optimizer):
            def __init__(self, parameters):
                super().__init__(parameters, {"lr": 0.1})
            def step(self):
                for group in self.param_groups:
                    for p in group["params"]:
        -                p.add_(p.grad, alpha=-group["lr"])
        +                p.data.add_(p.grad, alpha=-group["lr"])
        optimizer = Descent(net.parameters())
        head(net(data)).sum().backward()
        optimizer.step()
        loss = head(net(data)).sum()
        """,
    ),
    "input that a network normalises": (
        "out-of-place safe",
        """
        class Normalised(nn.Module):
            def forward(self, x):
        -        x /= 4
        +        x = x / 4
                return net(x)
        loss = head(Normalised()(torch.ones(3, 4, requires_grad=True))).sum()
        """,
    ),
    "input whose gradient is read": (
        "out-of-place safe",
        """
        def normalised(x):
        -    x /= 4
        +    x = x / 4
            return x
        image = torch.ones(3, 4, requires_grad=True)
        net(normalised(image)).square().sum().backward()
        loss = head(net(image.grad)).sum()
        """,
    ),
    "initialisation from data before the loop": (
        "no-grad review",
        """
        -head.weight[0] = net(data).mean(0)
        +head.weight.data[0] = net(data).mean(0)
        for _ in range(2):
            head(net(data)).sum().backward()
        loss = head(net(data)).sum()
        """,
    ),
    "copied weights": (
        "no-grad safe",
        """
        source = nn.Linear(4, 6)
        -net.weight.copy_(source.weight)
        +net.weight.data.copy_(source.weight)
        loss = head(net(data)).sum()
        """,
    ),
    "rows of a parameter": (
        "no-grad safe",
        """
        -for row in net.weight:
        -    row.mul_(2)
        +net.weight.data.mul_(2)
        loss = head(net(data)).sum()
        """,
    ),
    "buffer filled by rows": (
        "drop-requires-grad safe",
        """
        -rows = torch.zeros(3, 6, requires_grad=True)
        -for i in range(3):
        -    rows[i] = net(data[i])
        +rows = net(data)
        loss = head(rows).sum()
        """,
    ),
    "sum that may have no terms": (
        "out-of-place safe",
        """
        def total(batch):
            value = torch.tensor(0.0, requires_grad=True)
            for row in batch:
        -        value += head(net(row)).sum()
        +        value = value + head(net(row)).sum()
            return value
        loss = total(data)
        total([]).backward()
        """,
    ),
    "features written into a leaf that is handed in": (
        "clone-before-write safe",
        """
        def merge(tokens, features):
        +    tokens = torch.cat([features[:2], tokens[2:]])
        -    for i in range(2):
        -        tokens[i] = features[i]
            return tokens
        def embed():
            tokens = torch.ones(3, 6)
            tokens.requires_grad = True
            return tokens
        loss = head(merge(embed(), net(data))).sum()
        """,
    ),
    "parameter under a local name": (
        "out-of-place review",
        """
        class Shifted(nn.Module):
            def __init__(self):
                super().__init__()
                self.start = nn.Parameter(torch.ones(3, 4))
            def forward(self, x):
                h = self.start
        -        h += x
        +        h = h + x
                return net(h)
        model = Shifted()
        loss = head(model(data) + model(data)).sum()
        """,
    ),
    "expanded parameter": (
        "clone-view review",
        """
        -tokens = net.bias.expand(3, 6)
        -tokens += net(data)
        +tokens = net.bias + net(data)
        loss = head(tokens).sum()
        """,
    ),
    "piece from a helper": (
        "out-of-place safe",
        """
        def project(x):
            return net(x).chunk(2, dim=-1)
        q, k = project(data)
        -q *= 0.5
        +q = q * 0.5
        loss = (q * k).sum()
        """,
    ),
    "piece that is read after an in-place layer": (
        "clone-view safe",
        """
        act = nn.ReLU(inplace=True)
        def block(x):
        -    return act(x) * 2 + x
        +    return x.relu() * 3
        hidden = net(data)
        a, b = hidden.chunk(2, dim=1)
        loss = (block(a) * block(b)).sum()
        """,
    ),
    "chunk whose whole is read": (
        "ordinary-view safe",
        """
        hidden = net(data)
        -a, b, c = hidden.chunk(3, dim=1)
        -b *= 3
        +hidden = hidden * torch.tensor([1, 1, 3, 3, 1, 1])
        loss = head(hidden).sum()
        """,
    ),
    "split whose whole is read": (
        "ordinary-view safe",
        """
        hidden = net(data)
        -a, b, c = torch.split(hidden, [1, 2, 3], 1)
        -c *= 3
        +hidden = hidden * torch.tensor([1, 1, 1, 3, 3, 3])
        loss = head(hidden).sum()
        """,
    ),
    "uneven split whose whole is read": (
        "ordinary-view safe",
        """
        hidden = net(data)
        -a, b = hidden.split(4, dim=-1)
        -b *= 3
        +hidden = hidden * torch.tensor([1, 1, 1, 1, 3, 3])
        loss = head(hidden).sum()
        """,
    ),
    "unbind whose whole is read": (
        "ordinary-view safe",
        """
        hidden = net(data)
        -a, b, c = hidden.unbind()
        -a += 1
        +hidden = hidden + torch.tensor([[1], [0], [0]])
        loss = head(hidden).square().sum()
        """,
    ),
    "rows scaled in a loop": (
        "ordinary-view safe",
        """
        hidden = net(data)
        -for row, scale in zip(hidden, [1, 2, 3]):
        -    row.mul_(scale).add_(1)
        +hidden = hidden * torch.tensor([[1], [2], [3]]) + 1
        loss = head(hidden).sum()
        """,
    ),
    "function's view that is read after the write": (
        "clone-view safe",
        dedent(REVERSE)
        + dedent("""
        hidden = Reverse.apply(net(data))
        -loss = head(F.relu(hidden, inplace=True) + hidden).sum()
        +loss = head(2 * hidden.relu()).sum()
        """),
    ),
    "layer after a backward hook": (
        "drop-flag safe",
        """
        -model = nn.Sequential(net, nn.ReLU(inplace=True), head)
        +model = nn.Sequential(net, nn.ReLU(), head)
        model[0].register_full_backward_hook(lambda module, inputs, outputs: None)
        loss = model(data).sum()
        """,
    ),
    "inference mode as a decorator": (
        "no-grad safe",
        """
        -@torch.inference_mode()
        def features(x):
        -    return net(x)
        +    return net(x).detach()
        loss = head(features(data)).sum()
        """,
    ),
    "inference mode behind an option": (
        "clone-saved safe",
        """
        frozen = True
        -with torch.inference_mode(frozen):
        -    hidden = net(data)
        +hidden = net(data).detach()
        loss = head(hidden).sum()
        """,
    ),
    "inference mode inside a context manager": (
        "no-grad safe",
        """
        class Frozen:
            def __enter__(self):
                self.mode = torch.inference_mode(True)
                self.mode.__enter__()
            def __exit__(self, *failure):
                self.mode.__exit__(*failure)
        -with Frozen():
        -    hidden = net(data)
        +hidden = net(data).detach()
        hidden[:, 0] *= 2
        loss = head(hidden).sum()
        """,
    ),
    "expanded mask": (
        "clone-view safe",
        """
        -scale = torch.ones(1, 6).expand(3, 6)
        +scale = torch.ones(3, 6)
        scale *= torch.rand(3, 6)
        loss = head(net(data) * scale).sum()
        """,
    ),
    "mask that indexes itself": (
        "clone-source safe",
        """
        alive = torch.tensor([True, False, True])
        -alive[alive] = torch.tensor([False, True])
        +alive = torch.tensor([False, False, True])
        loss = head(net(data[alive])).sum()
        """,
    ),
    "shifted rows": (
        "clone-source safe",
        """
        -data[1:] += data[:-1]
        +data = torch.cat([data[:1], data[1:] + data[:-1]])
        loss = head(net(data)).sum()
        """,
    ),
}
REFUSED = {
    "hypernetwork": (
        "would get no gradient",
        """
        head.weight[0] = net(data).mean(0)
        loss = head(torch.ones(6)).sum()
        """,
    ),
    "step that is differentiated": (
        "would get no gradient",
        """
        (gradient,) = torch.autograd.grad(net(data).square().sum(), net.weight, create_graph=True)
        net.weight.sub_(0.1 * gradient)
        loss = net(data).sum()
        """,
    ),
    "filled leaf whose own gradient is read": (
        "Write to a clone",
        """
        rows = torch.zeros(3, 6, requires_grad=True)
        rows[0] = net(data[0])
        head(rows).sum().backward()
        loss = head(rows.grad).sum()
        """,
    ),
    "input that its own result replaces": (
        "would get no gradient",
        """
        def normalised(x):
            x /= 4
            return x
        image = torch.ones(3, 4, requires_grad=True)
        image = normalised(image)
        net(image).sum().backward()
        loss = net(image.grad).sum()
        """,
    ),
    "function's input that is read after the write": (
        "changes what the network computes",
        dedent(REVERSE)
        + dedent("""
        hidden = net(data)
        loss = head(F.relu(Reverse.apply(hidden), inplace=True)).sum() + hidden.sum()
        """),
    ),
    "running average through an expand": (
        "running average",
        """
        average = torch.zeros(1, 4)
        wide = average.expand(3, 4)
        wide += 0.1 * data
        loss = net(average).sum()
        """,
    ),
}


def script_of(folder, text, dropped="+", head=HEAD + SETUP):
    lines = [line for line in dedent(text).splitlines() if not line.startswith(dropped)]
    folder.mkdir()
    script = folder / "program.py"
    script.write_text(head + "\n".join(line[1:] if line.startswith(("+", "-")) else line for line in lines) + ENDING)
    return script


def finding_for(script):
    outcome = run(script)
    assert outcome.failed
    diagnosis = diagnose(parse_report(outcome.stderr), SourceTree.from_folder(script.parent))
    assert diagnosis.verdict is Verdict.LOCATED, outcome.stderr
    return diagnosis.findings[0]


@pytest.mark.parametrize("name", PATCHED)
def test_patched_program_trains_like_its_reference(name, tmp_path):
    expected, text = PATCHED[name]
    script = script_of(tmp_path / "broken", text)
    finding = finding_for(script)
    assert finding.fix, finding.no_fix_reason
    git_apply(finding.fix.diff, script.parent)
    patched, reference = run(script), run(script_of(tmp_path / "reference", text, dropped="-"))
    assert reference.result, reference.stderr
    assert difference(patched.result, reference.result) is None, finding.fix.diff + patched.stderr
    assert f"{finding.fix.strategy} {finding.fix.safety}" == expected, (finding.fix.diff, finding.fix.caveats)


@pytest.mark.parametrize("name", REFUSED)
def test_no_patch_where_each_would_train_wrongly(name, tmp_path):
    advice, text = REFUSED[name]
    finding = finding_for(script_of(tmp_path / "broken", text))
    assert finding.fix is None, finding.fix.diff
    assert advice in finding.no_fix_reason


@pytest.mark.parametrize(
    ("imports", "added"),
    [
        ("import torch as th", "+with th.no_grad():"),
        ("from torch import no_grad", "+with no_grad():"),
        ("import torch.optim", "+with torch.no_grad():"),
        ("import torch.optim as optim", None),
    ],
)
def test_no_grad_goes_by_the_files_own_name(imports, added, tmp_path):
    head = f"{imports}\nfrom torch import nn\nnet = nn.Linear(4, 6)\n"
    fix = finding_for(script_of(tmp_path / "broken", "net.weight[0] = 0\nloss = net.weight.sum()", head=head)).fix
    assert added in fix.diff.splitlines() if added else fix is None


EVERY_TENSOR = """
modules = [one for one in list(globals().values()) if isinstance(one, torch.nn.Module)]
tensors = [one.detach() for one in list(globals().values()) if torch.is_tensor(one)]
result = {"values": tensors, "weights": [[one, one.grad] for module in modules for one in module.parameters()]}
"""


@pytest.mark.parametrize("rule", sorted(one.id for one in load_rules().values() if one.kind.error in ERRORS))
def test_patched_example_of_a_rule_computes_what_its_fixed_one_does(rule, tmp_path):
    scripts = {name: tmp_path / name / "program.py" for name in ("broken", "fixed")}
    for name, script in scripts.items():
        script.parent.mkdir()
        script.write_text(HEAD + (RULES / rule / f"{name}.py").read_text())
    fix = finding_for(scripts["broken"]).fix
    assert fix.strategy in load_rules()[rule].strategies
    git_apply(fix.diff, scripts["broken"].parent)
    for script in scripts.values():
        script.write_text(script.read_text() + EVERY_TENSOR)
    assert difference(run(scripts["broken"]).result, run(scripts["fixed"]).result) is None, fix.diff


# The analysis cannot see what `given` holds, so these rest on the traceback.
UNSEEN = "import pickle\ndef given(value):\n    return pickle.loads(pickle.dumps(value))\n"
RAISED = {
    "constructor": """
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rows = given(nn.Parameter(torch.ones(3, 4)))
        -        self.rows[0] = 0
        +        self.rows.data[0] = 0
        loss = head(net(Table().rows)).sum()
        """,
    "forward": """
        class Merge(nn.Module):
            def forward(self, tokens, features):
        +        tokens = torch.cat([features[:2], tokens[2:]])
        -        for i in range(2):
        -            tokens[i] = features[i]
                return tokens.view(3, 6)
        loss = head(Merge()(given(torch.ones(3, 6, requires_grad=True)), net(data))).sum()
        """,
    "shift": """
        rows, lag = data, given(1)
        -rows[lag:] = rows[:-lag]
        +rows = rows[[0, 0, 1]]
        loss = head(net(rows)).sum()
        """,
}


@pytest.mark.parametrize("name", RAISED)
def test_patch_that_rests_on_the_traceback(name, tmp_path):
    text = UNSEEN + dedent(RAISED[name])
    script = script_of(tmp_path / "broken", text)
    finding = finding_for(script)
    assert finding.fix, finding.no_fix_reason
    git_apply(finding.fix.diff, script.parent)
    reference = run(script_of(tmp_path / "reference", text, dropped="-"))
    assert difference(run(script).result, reference.result) is None, finding.fix.diff
    assert any("rests on the traceback" in caveat for caveat in finding.fix.caveats), finding.fix.diff


def test_finding_that_rests_on_the_traceback_has_its_errors_advice(tmp_path):
    finding = finding_for(
        script_of(
            tmp_path / "broken",
            'import operator\nq = operator.methodcaller("chunk", 2, 1)(net(data))[0]\nq *= 2\nloss = q.sum()',
        )
    )
    assert finding.fix is None
    assert "slicing or indexing" in finding.no_fix_reason
