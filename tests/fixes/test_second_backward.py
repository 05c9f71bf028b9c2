"""Patches for a second backward train as their authors meant, on real torch."""

from textwrap import dedent

import pytest

from tests.fixes.patching import patch, script_in
from tests.programs.runner import difference, run

ERROR = "Trying to backward through the graph a second time"
ONE = """
    body, head, other = nn.Linear(3, 3), nn.Linear(3, 1), nn.Linear(3, 1)
    cell, first = nn.GRUCell(3, 3), nn.Parameter(torch.randn(2, 3))
    weights = [*body.parameters(), *head.parameters(), *other.parameters(), *cell.parameters(), first]
    opt = torch.optim.SGD(weights, lr=0.1)
    data = torch.randn(3, 4, 2, 3)
"""
GAN = """
    maker, judge = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    opt_m, opt_j = torch.optim.SGD(maker.parameters(), lr=0.1), torch.optim.SGD(judge.parameters(), lr=0.1)
    weights = [*maker.parameters(), *judge.parameters()]
    data = torch.randn(3, 4, 2, 3)
"""
LAYERS = """
    class Memory(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.start = nn.GRUCell(3, 3), nn.Parameter(torch.randn(2, 3))
            self.state = None
    {}
        def forward(self, x):
            self.state = self.cell(x, self.start if self.state is None else self.state)
            return self.state

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.memory = Memory()

        def forward(self, x):
            return self.memory(x).sum()

    net = Net()
    weights = list(net.parameters())
    opt = torch.optim.SGD(weights, lr=0.1)
    data = torch.randn(3, 4, 2, 3)
"""
FORGETS = "\n        def forget(self):\n            self.state = None\n"
RESULT = "result = {str(number): weight.detach() for number, weight in enumerate(weights)}\n"
STEP = "opt.step(); opt.zero_grad()"
SCALED = """
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.raw = nn.Parameter(torch.randn(3))
"""
SCALING = f"""
    net = Scaled()
    weights = [net.raw]
    opt = torch.optim.SGD(weights, lr=0.1)
    for batch in torch.randn(3, 4, 3):
        net(batch).backward()
        {STEP}
"""
SEQUENCES = f"""
    for batch in data:
    +    net.memory.state = None
        sum([net(x) for x in batch]).backward()
        {STEP}
"""

# A line that starts with "-" is in the broken program only, and one with "+" in the reference only.
MENDED = {
    "hidden state": (ONE, "detach-carried", f"""
    h = torch.zeros(2, 3)
    for batch in data:
    +    h = h.detach()
        for x in batch:
            h = cell(x, h)
        head(h).sum().backward()
        {STEP}
    """),
    "state with accumulated gradients": (ONE, "detach-carried", f"""
    h = torch.zeros(2, 3)
    for number, x in enumerate(data.flatten(0, 1)):
    -    h = cell(x, h)
    +    h = cell(x, h.detach())
        head(h).sum().backward()
        if number % 2:
            {STEP}
    """),
    "learned first state": (ONE, "reset-carried", f"""
    -h = first
    for batch in data:
    +    h = first
        for x in batch:
            h = cell(x, h)
        head(h).sum().backward()
        {STEP}
    """),
    "learned first state of each epoch": (ONE, "detach-carried", f"""
    for batch in data:
        h = first
        for x in batch:
            h = cell(x, h)
            head(h).sum().backward()
            {STEP}
    +        h = h.detach()
    """),
    "time steps before one update": (ONE, "retain-graph", f"""
    for batch in data:
        h = torch.zeros(2, 3)
    +    loss = 0
        for x in batch:
            h = cell(x, h)
    -        head(h).sum().backward()
    +        loss = loss + head(h).sum()
    +    loss.backward()
        {STEP}
    """),
    "sum never reset": (ONE, "reset-carried", f"""
    -loss = 0
    for batch in data:
    +    loss = 0
        for x in batch:
            loss = loss + head(x).square().mean()
        loss.backward()
        {STEP}
    """),
    "running sum": (ONE, "detach-carried", f"""
    total = 0
    for batch in data:
    -    total = total + head(batch).square().mean()
    +    total = head(batch).square().mean()
        total.backward()
        {STEP}
    """),
    "lists never emptied": (ONE, "reset-carried", f"""
    -scores, rewards = [], []
    history = []
    for batch in data:
    +    scores, rewards = [], []
        for x in batch:
            scores.append(head(x).sigmoid().log().sum())
            rewards.append(x.mean())
        loss = -(torch.stack(scores) * torch.stack(rewards)).sum()
        loss.backward()
        {STEP}
        history.append(loss.item())
    weights.append(torch.tensor(history))
    """),
    "bank of negatives": (ONE, "detach-carried", f"""
    bank = [torch.ones(2, 3)]
    for batch in data:
        features = body(batch[0]).tanh()
        (features @ torch.cat(bank).T).logsumexp(1).sum().backward()
        {STEP}
    -    bank.append(features)
    +    bank.append(features.detach())
    """),
    "first step told by absence": (ONE, "reset-carried", f"""
    def train():
        for batch in data:
            for number, x in enumerate(batch):
    -            if "word" in locals():
    +            if number:
                    word = body(word + x).tanh()
                else:
                    word = body(x).tanh()
            word.sum().backward()
            {STEP}
    train()
    """),
    "module with a method that resets it": (LAYERS.format(FORGETS), "reset-carried", SEQUENCES),
    "module without one": (LAYERS.format(""), "reset-carried", SEQUENCES),
    "weight built before the loop": (ONE, "recompute", f"""
    -gate = first.sigmoid()
    for batch in data:
    +    gate = first.sigmoid()
        head(batch * gate).sum().backward()
        {STEP}
    """),
    "weight built by the constructor": (SCALED, "recompute", f"""
    -        self.scale = self.raw.exp()
        def forward(self, x):
    +        self.scale = self.raw.exp()
            return (x * self.scale).square().mean()
    {SCALING}"""),
    "weight cached by the first call": (SCALED, "reset-carried", f"""
            self.scale = None
        def forward(self, x):
    -        if self.scale is None:
    +        if True:
                self.scale = self.raw.exp()
            return (x * self.scale).square().mean()
    {SCALING}"""),
    "running sum added in place": (ONE, "detach-carried", """
    total = 0
    for batch in data:
    -    total += head(batch).square().mean()
    +    total = head(batch).square().mean()
        total.backward()
        opt.step()
        opt.zero_grad()
    """),
    "loss built before the loop": (ONE, "recompute", f"""
    -loss = head(data).square().mean()
    for _ in range(3):
    +    loss = head(data).square().mean()
        loss.backward()
        {STEP}
    """),
    "target of another network": (ONE, "detach-carried", f"""
    teacher = nn.Linear(3, 1)
    -target = teacher(data).tanh()
    +target = teacher(data).tanh().detach()
    for _ in range(3):
        F.mse_loss(head(data), target).backward()
        {STEP}
    """),
    "rows of a Jacobian": (ONE, "retain-graph", """
    x = torch.randn(3, requires_grad=True)
    y = body(x).tanh()
    for row in range(3):
    -    weights.append(torch.autograd.grad(y[row], x)[0])
    +    weights.append(torch.autograd.grad(body(x).tanh()[row], x)[0])
    """),
    "two heads": (ONE, "one-backward", f"""
    for batch in data:
        shared = body(batch).tanh()
        a, b, c = head(shared).sum(), other(shared).square().mean(), shared.mean()
    -    a.backward()
    -    (b * 2).backward()
    -    c.backward()
    +    (a + 2 * b + c).backward()
        {STEP}
    """),
    "two outputs with gradients": (ONE, "one-backward", f"""
    shared = body(data).tanh()
    a, b = head(shared), other(shared)
    -a.backward(data[..., :1])
    -b.backward(gradient=data[..., 1:2])
    +(a * data[..., :1] + b * data[..., 1:2]).sum().backward()
    {STEP}
    """),
    "one name for both losses": (ONE, "retain-graph", f"""
    for batch in data:
        shared = body(batch).tanh()
        loss = head(shared).sum()
    -    loss.backward()
    -    loss = other(shared).sum()
    +    loss = loss + other(shared).sum()
        loss.backward()
        {STEP}
    """),
    "repeated call": (ONE, "one-backward", f"""
    for batch in data:
        loss = head(batch).square().mean()
        loss.backward()
    -    loss.backward()
        {STEP}
    """),
    "second pass with the old loss": (ONE, "recompute", f"""
    for batch in data:
        loss = head(batch).square().mean()
        loss.backward()
        {STEP}
    +    loss = head(batch).square().mean()
        loss.backward()
        {STEP}
    """),
    "fakes not detached": (GAN, "detach-input", """
    for batch in data:
        fake = maker(batch[0])
        opt_j.zero_grad()
    -    (judge(fake) - judge(batch[1])).mean().backward()
    +    (judge(fake.detach()) - judge(batch[1])).mean().backward()
        opt_j.step()
        opt_m.zero_grad()
        (-judge(fake)).mean().backward()
        opt_m.step()
    """),
    "fakes not detached, maker first": (GAN, "detach-input", """
    for batch in data:
        fake = maker(batch[0])
        opt_m.zero_grad()
        (-judge(fake)).mean().backward()
        opt_m.step()
        opt_j.zero_grad()
    -    (judge(fake) - judge(batch[1])).mean().backward()
    +    (judge(fake.detach()) - judge(batch[1])).mean().backward()
        opt_j.step()
    """),
    "old scores": (GAN, "recompute", """
    for batch in data:
        fake = maker(batch[0])
    -    score = judge(fake)
    +    score = judge(fake.detach())
        opt_j.zero_grad()
        (score - judge(batch[1])).mean().backward()
        opt_j.step()
        opt_m.zero_grad()
    +    score = judge(fake)
        (-score).mean().backward()
        opt_m.step()
    """),
    "scores of detached fakes": (GAN, "recompute", """
    for batch in data:
        fake = maker(batch[0])
        score = judge(fake.detach())
        opt_j.zero_grad()
        (score - judge(batch[1])).mean().backward()
        opt_j.step()
        opt_m.zero_grad()
    +    score = judge(fake)
        (-score).mean().backward()
        opt_m.step()
    """),
    "new fakes left unused": (GAN, "use-fresh", """
    for batch in data:
        fake = maker(batch[0])
        opt_j.zero_grad()
        (judge(fake) - judge(batch[1])).mean().backward()
        opt_j.step()
        opt_m.zero_grad()
        second = maker(batch[2])
    -    (-judge(fake)).mean().backward()
    +    (-judge(second)).mean().backward()
        opt_m.step()
    """),
}  # fmt: skip
SAFE = {"two heads", "two outputs with gradients", "one name for both losses", "rows of a Jacobian"}
REFUSED = {
    "a loss that is part of the next": (ONE, "each loss once", f"""
    a = head(data).square().mean()
    a.backward()
    (a + other(data).sum()).backward()
    {STEP}
    """),
    "a penalty on a gradient": (ONE, "create_graph=True", f"""
    x = data.requires_grad_()
    y = head(body(x).tanh()).sum()
    slope = torch.autograd.grad(y, x)[0]
    loss = y + slope.square().sum()
    loss.backward()
    {STEP}
    """),
    "adversaries on one pass": (GAN, "`inputs=`", """
    score = judge(maker(data))
    for_judge, for_maker = score.mean(), -score.log().mean()
    for_judge.backward()
    for_maker.backward()
    opt_j.step()
    opt_m.step()
    """),
    "a state from an encoder": (ONE, "nothing has to learn through it", f"""
    for batch in data:
        h = body(batch[0]).tanh()
        for x in batch:
            h = cell(x, h)
            head(h).sum().backward()
            {STEP}
    """),
    "scores of a constant": (GAN, "a forward pass of its own", """
    for batch in data:
        fake = maker(batch[0])
        constant = fake.detach()
        score = judge(constant)
        opt_j.zero_grad()
        (score - judge(batch[1])).mean().backward()
        opt_j.step()
        opt_m.zero_grad()
        (fake.square().mean() - score.mean()).backward()
        opt_m.step()
    """),
}  # fmt: skip


def version(folder, setup, text, sign):
    lines = dedent(text).splitlines()
    kept = [line.removeprefix(sign) for line in lines if line[:1] not in {"+", "-"} - {sign}]
    (folder / sign).mkdir()
    return script_in(folder / sign, setup, "\n".join(kept) + "\n", RESULT)


@pytest.mark.parametrize("name", MENDED)
def test_the_patched_program_trains_like_the_reference(name, tmp_path):
    setup, strategy, text = MENDED[name]
    patched = patch(version(tmp_path, setup, text, "-"), error=ERROR)
    assert patched.fix, patched.finding.no_fix_reason
    assert difference(patched.run.result, run(version(tmp_path, setup, text, "+")).result) is None, patched.fix.diff
    assert (patched.fix.strategy, patched.fix.safety) == (strategy, "safe" if name in SAFE else "review")


@pytest.mark.parametrize("name", REFUSED)
def test_no_patch_where_each_would_train_wrongly(name, tmp_path):
    setup, advice, text = REFUSED[name]
    patched = patch(version(tmp_path, setup, text, "-"), error=ERROR)
    assert patched.fix is None, patched.fix.diff
    assert advice in patched.finding.no_fix_reason
