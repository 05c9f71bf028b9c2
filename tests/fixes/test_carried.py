"""What a loss gets from before its iteration is detached only if no parameter learns through it."""

import pytest

from tests.fixes.patching import patch, script_in
from tests.programs.runner import difference, run

SETUP = """
    net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 5))
    cell = nn.GRUCell(3, 5)
    weights = [*net.parameters(), *cell.parameters()]
    optimizer = torch.optim.SGD(weights, lr=0.2)
    batches = [(torch.randn(7, 3), torch.randn(7, 5)) for _ in range(6)]
    items = torch.randn(7, 3)

    def update(loss):
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
"""
WEIGHTS = """
    result = {"weights": torch.cat([p.flatten() for p in weights])}
"""
BUILT_ONCE = {
    "a penalty": (["once = sum(p.pow(2).sum() for p in net.parameters())"], "F.mse_loss(net(x), y) + 0.1 * once"),
    "a penalty that is added up": (
        ["once = 0", "for p in net.parameters(): once += p.norm()"],
        "F.mse_loss(net(x), y) + 0.1 * once",
    ),
    "a penalty on an output": (["once = net(items).abs().mean()"], "F.mse_loss(net(x), y) - once"),
    "an embedding": (["once = net(items)"], "F.cross_entropy(net(x) @ once.t(), torch.arange(7))"),
    "a weight, of which a part saves nothing": (
        ["double = net[2].weight * 2", "once = double / net[2].weight.norm()"],
        "F.mse_loss(F.linear(net[0](x), once) + net(x), y)",
    ),
}


def weights_after(loop, folder):
    return run(script_in(folder, SETUP, loop, WEIGHTS, name="reference.txt")).result


@pytest.mark.parametrize("name", BUILT_ONCE)
def test_what_was_built_once_is_built_in_each_iteration(name, tmp_path):
    lines, loss = BUILT_ONCE[name]
    head, last = "for x, y in batches:", f"    update({loss})"
    patched = patch(script_in(tmp_path, SETUP, "\n".join([*lines, head, last]), WEIGHTS))
    expected = weights_after("\n".join([head, *(f"    {line}" for line in lines), last]), tmp_path)
    assert difference(patched.run.result, expected) is None, patched.fix.diff
    assert "computed once before the loop" in patched.fix.caveats[0]


DETACHED = {
    "an old policy": ("fixed target", """
        old = net(items).log_softmax(1){}
        for x, y in batches:
            update(-((net(items).log_softmax(1) - old).exp() * y).mean())
    """),
    "a teacher": ("fixed target", """
        teacher = net(items){}
        for x, y in batches:
            update(F.mse_loss(net(x), y) + F.l1_loss(net(items) + 1, teacher))
    """),
    "a running sum": ("running sum", """
        total = torch.zeros(())
        for x, y in batches:
            total = total{} + F.mse_loss(net(x), y)
            update(total)
    """),
    "a state": ("earlier iterations", """
        h = torch.zeros(7, 5)
        for x, y in batches:
            h = cell(x, h{})
            update(F.mse_loss(h, y))
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", DETACHED)
def test_a_constant_is_detached_and_the_caveat_says_of_what_kind(name, tmp_path):
    words, loop = DETACHED[name]
    patched = patch(script_in(tmp_path, SETUP, loop.format(""), WEIGHTS))
    assert difference(patched.run.result, weights_after(loop.format(".detach()"), tmp_path)) is None, patched.fix.diff
    assert [words in caveat for caveat in patched.fix.caveats] == [True]


REFUSED = {
    "a penalty from a constructor": ("inside the loop", """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(3, 5)
                self.penalty = self.layer.weight.norm()

        model = Model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in batches:
            update(F.mse_loss(model.layer(x), y) + model.penalty)
    """),
    "an entropy bonus beside an old policy": ("inside the loop", """
        old = net(items).log_softmax(1)
        entropy = -(old.exp() * old).mean()
        for x, y in batches:
            update(-((net(items).log_softmax(1) - old).exp() * y).mean() - 0.01 * entropy)
    """),
    "a penalty that is refreshed now and then": ("a penalty", """
        for i, (x, y) in enumerate(batches):
            if i % 3 == 0:
                penalty = net[2].weight.norm()
            update(F.mse_loss(net(x), y) + penalty)
    """),
    "losses that wait for one backward": ("sum or list of losses", """
        class Meter:
            def __init__(self):
                self.total = torch.zeros(())

            def add(self, loss):
                self.total = self.total + loss

        meter = Meter()
        for i, (x, y) in enumerate(batches):
            meter.add(F.mse_loss(net(x), y))
            if i % 3 == 2:
                update(meter.total)
    """),
    "fast weights": ("fast weights", """
        fast = net[2].weight
        for x, y in batches:
            features = net[0](x).tanh()
            (grad,) = torch.autograd.grad(F.mse_loss(F.linear(features, fast), y), fast, create_graph=True)
            fast = fast - 0.1 * grad
            update(F.mse_loss(F.linear(features, fast), y))
    """),
    "a state that starts from an encoder": ("train nothing", """
        h = net(items)
        for x, y in batches:
            h = cell(x, h)
            update(F.mse_loss(h, y))
    """),
    "a reload before a new pass, with a replay buffer": ("replay buffer", """
        import random

        rows = []
        for x, y in batches:
            rows.append((x, net(x)))
            if len(rows) > int(y.numel() + y.sum()):
                del rows[0]
        for _ in range(2):
            net.load_state_dict(net.state_dict())
            states, actions = map(torch.cat, zip(*random.sample(rows, 2)))
            (net(states) * actions).sum().backward(retain_graph=True)
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_rebuilt_is_not_detached(name, tmp_path):
    advice, loop = REFUSED[name]
    patched = patch(script_in(tmp_path, SETUP, loop))
    assert patched.fix is None, patched.fix.diff
    assert advice in patched.finding.no_fix_reason


@pytest.mark.parametrize("carried", ["grad", "mail.put(grad) or mail.get()"], ids=["seen", "lost from sight"])
def test_the_step_waits_for_a_loss_through_fast_weights(carried, tmp_path):
    loop = f"""
        import queue

        scale, mail = nn.Parameter(torch.ones(5)), queue.SimpleQueue()
        outer = torch.optim.SGD([scale], lr=0.1)
        for x, y in batches:
            (grad,) = torch.autograd.grad(F.mse_loss(net(x) * scale, y), net[0].bias, create_graph=True)
            shift = {carried}
            meta = (net(items) * scale).mean() + shift.sum()
            optimizer.zero_grad()
            F.mse_loss(net(x), y).backward()
            optimizer.step()
            outer.zero_grad()
            meta.backward()
            outer.step()
    """
    assert patch(script_in(tmp_path, SETUP, loop)).fix.strategy == "reorder"
