"""What the interpreter follows. Real torch fails on each program, and runs it after the small change beside it."""

import pytest

from tests.diagnosis.support import ask, assert_located, code, fenced, run, stderr_of

START = "x = torch.randn(3, 5, requires_grad=True)\n"
CASES = {}


def case(name, old, new, text):
    CASES[name] = (code(START) + code(text).split("import nn\n", 1)[1], old, new)


case(
    "callee mutates its argument",
    "halve(y)",
    "halve(y.clone())",
    """
    def halve(t):
        t /= 2  # overwrites
        return t
    y = x.exp()
    halve(y).sum().backward()
""",
)
case(
    "callee mutates through star arguments",
    "[x * 1, y]",
    "[y, x * 1]",
    """
    def shift(*tensors, **options):
        tensors[1].add_(options["by"])  # overwrites
    y = x.tanh()
    shift(*[x * 1, y], by=2)
    y.sum().backward()
""",
)
case(
    "module as an argument",
    "nn.Sigmoid()",
    "nn.Identity()",
    """
    class Block(nn.Module):
        def __init__(self, act):
            super().__init__()
            self.act = act
        def forward(self, t):
            out = self.act(t * 2)
            out += t  # overwrites
            return out
    Block(nn.Sigmoid())(x).sum().backward()
""",
)
case(
    "add_module",
    "nn.Tanh()",
    "nn.Linear(5, 5)",
    """
    net = nn.Sequential()
    for i in range(2):
        net.add_module(f"fc{i}", nn.Linear(5, 5))
    net.add_module("last", nn.Tanh())
    y = net(x)
    y *= 2  # overwrites
    y.sum().backward()
""",
)
case(
    "setattr and getattr",
    '"stage%d" % 1',
    '"stage%d" % 0',
    """
    net = nn.Module()
    for i, layer in enumerate([nn.Linear(5, 5), nn.Sigmoid()]):
        setattr(net, "stage{}".format(i), layer)
    y = getattr(net, "stage%d" % 1)(x)
    y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "ModuleDict",
    'heads["gate"]',
    'heads["plain"]',
    """
    heads = nn.ModuleDict({"gate": nn.Sigmoid(), "plain": nn.Linear(5, 5)})
    y = heads["gate"](x)
    y -= 1  # overwrites
    y.sum().backward()
""",
)
case(
    "dataclass",
    "out.scores *=",
    "out.logits *=",
    """
    from dataclasses import dataclass
    @dataclass
    class Output:
        logits: torch.Tensor
        scores: torch.Tensor
        scale: float = 2.0
    out = Output(x + 1, scores=x.softmax(1))
    out.scores *= out.scale  # overwrites
    (out.scores + out.logits).sum().backward()
""",
)
case(
    "namedtuple",
    "pair.right.",
    "pair.left.",
    """
    from collections import namedtuple
    pair = namedtuple("Pair", "left right")(x + 1, x.exp())
    pair.right.mul_(2)  # overwrites
    sum(pair).sum().backward()
""",
)
case(
    "loop sets the inplace flag",
    "isinstance(m, nn.ReLU)",
    "isinstance(m, nn.ELU)",
    """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate, self.act = nn.Sigmoid(), nn.ReLU()
        def forward(self, t):
            t = self.gate(t)
            return self.act(t)  # overwrites
    net = Net()
    for m in net.modules():
        if isinstance(m, nn.ReLU):
            m.inplace = True
    net(x).sum().backward()
""",
)
for name, alias, copy in [
    ("contiguous", "y.contiguous()", "y.clone()"),
    ("cpu", "y.cpu()", "y.cpu().clone()"),
    ("flatten", "y.flatten()", "y.repeat(1, 2)"),
    ("float", "y.float()", "y.double()"),
    ("detach", "y.detach()", "y.data"),
    ("eval-mode dropout", "nn.Dropout().eval()(y)", "nn.Dropout().eval()(y + 0)"),
    ("functional dropout", "F.dropout(y, training=False)", "F.dropout(y, training=True)"),
    ("slice()", "y[slice(0, 2)]", "y[[0, 1]]"),
    ("tuple of slices", "y[(slice(None),) * 2]", "y[y > 0]"),
]:
    case(
        f"alias by {name}",
        alias,
        copy,
        f"""
        y = x.exp()
        z = {alias}
        z += 1  # overwrites
        y.sum().backward()
    """,
    )
case(
    "custom Function",
    "ctx.save_for_backward(t)",
    "ctx.save_for_backward(t.clone())",
    """
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, t):
            ctx.save_for_backward(t)
            return t * t
        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]
    h = x + 1
    y = Square.apply(h)
    h += y  # overwrites
    h.sum().backward()
""",
)
case(
    "no_grad block",
    "torch.enable_grad()",
    "torch.no_grad()",
    """
    h = x + 1
    with torch.enable_grad():
        y = h.sin()
    h *= 2  # overwrites
    (y + h).sum().backward()
""",
)
case(
    "no_grad decorator",
    "@torch.enable_grad()",
    "@torch.no_grad()",
    """
    @torch.enable_grad()
    def score(t):
        return t.sin()
    h = x + 1
    y = score(h)
    h *= 2  # overwrites
    (y + h).sum().backward()
""",
)
case(
    "write under no_grad",
    "y.clamp_",
    "y.clamp",
    """
    y = x.exp()
    with torch.no_grad():
        y.clamp_(max=2)  # overwrites
    y.sum().backward()
""",
)
case(
    "requires_grad attribute",
    "= True",
    "= False",
    """
    fc = nn.Linear(5, 2)
    for p in fc.parameters():
        p.requires_grad = True
    h = x + 1
    y = fc(h)
    h += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "requires_grad_ method",
    "requires_grad_(True)",
    "requires_grad_(False)",
    """
    fc = nn.Linear(5, 2).requires_grad_(True)
    h = x + 1
    y = fc(h)
    h += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "counter in a while loop",
    "y += 1",
    "y = y + 1",
    """
    i, y = 0, x.exp()
    while i < 3:
        if i == 2:
            y += 1  # overwrites
        i += 1
    y.sum().backward()
""",
)
case(
    "state fails in the third iteration",
    "net(h)",
    "net(h.detach())",
    """
    h, net = torch.zeros(3, 4), nn.Linear(4, 4)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for step in range(100):
        h = net(h)
        h.sum().backward(retain_graph=True)
        optimizer.step()  # overwrites
""",
)
case(
    "any",
    '"gate.weight"',
    '"fc.weight"',
    """
    y = x.exp()
    if any(part in "gate.weight" for part in ("norm", "gate")):
        y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "izip",
    "izip([y, x + 1]",
    "izip([x + 1, y]",
    """
    try:
        from itertools import izip
    except ImportError:
        izip = zip
    y = x.exp()
    for t, scale in izip([y, x + 1], [2]):
        t *= scale  # overwrites
    y.sum().backward()
""",
)
case(
    "closure and partial",
    "torch.sigmoid",
    "torch.neg",
    """
    from functools import partial
    def scaled(f, by):
        def apply(t):
            return f(t).mul_(by)  # overwrites
        return apply
    partial(scaled, by=2)(torch.sigmoid)(x).sum().backward()
""",
)
case(
    "a module that spells out __call__",
    "nn.Tanh()",
    "nn.Identity()",
    """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = nn.Tanh()
        def __call__(self, *args):
            return super().__call__(*args)
        def forward(self, t):
            return self.__getattr__("act")(t * 2)
    y = Block()(x)
    y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "a class that is added to a library",
    "t.exp()",
    "t + 1",
    """
    class Grow(nn.Module):
        def forward(self, t):
            return t.exp()
    torch.special.Grow = Grow
    y = torch.special.Grow()(x)
    y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "a forward hook",
    "kept.append(output)",
    "kept.append(output.clone())",
    """
    kept, net = [], nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 1))
    net[1].register_forward_hook(lambda module, inputs, output: kept.append(output))
    loss = net(x).sum()
    kept[0] *= 2  # overwrites
    loss.backward()
""",
)
case(
    "a pre-hook that replaces the input",
    "inputs[0].exp()",
    "inputs[0] + 1",
    """
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda module, inputs: inputs[0].exp())
    y = layer(x)
    y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "a context manager made from a generator",
    "yield y",
    "yield x",
    """
    from contextlib import contextmanager
    @contextmanager
    def reset_afterwards(y):
        yield y
        y.zero_()  # overwrites
    with reset_afterwards(x * 2) as held:
        loss = held.sin().sum()
    loss.backward()
""",
)
case(
    "a context manager class",
    "return self.y",
    "return x",
    """
    class Reset:
        def __init__(self, y):
            self.y = y
        def __enter__(self):
            return self.y
        def __exit__(self, *error):
            self.y.zero_()  # overwrites
    with Reset(x * 2) as held:
        loss = held.sin().sum()
    loss.backward()
""",
)
case(
    "the legacy constructor aliases a tensor",
    "torch.Tensor(y)",
    "torch.clone(y)",
    """
    y = x.exp()
    z = torch.Tensor(y)
    z += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "a mask cast to the dtype of another tensor",
    "x * mask)",
    "x + mask)",
    """
    mask = F.one_hot(x.argmax(1), 5).type(x.dtype)
    loss = (x * mask).sum()
    mask[0] = 0  # overwrites
    loss.backward()
""",
)
case(
    "an action that is clipped after its log-probability",
    "log_prob(action)",
    "log_prob(action.clone())",
    """
    policy = torch.distributions.Categorical(logits=x)
    action = policy.sample()
    loss = policy.log_prob(action).sum()
    action.clamp_(0, 2)  # overwrites
    loss.backward()
""",
)
case(
    "an import chosen by a branch",
    "import sigmoid as act",
    "import neg as act",
    """
    if x.sum() != 0:
        from torch import sigmoid as act
    else:
        from torch import clone as act
    y = act(x)
    y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "a long list of layers picked by index",
    "layers[20] =",
    "layers[19] =",
    """
    layers = [nn.Linear(5, 5) for _ in (0, 1, 2)] * 7
    layers[20] = nn.Tanh()
    for k in range(21):
        x = layers[k](x)
    x += 1  # overwrites
    x.sum().backward()
""",
)
case(
    "set-up in the handler of an AttributeError",
    "nn.Tanh()",
    "nn.Identity()",
    """
    net = nn.Module()
    try:
        getattr(net, "act")
    except AttributeError:
        net.act = nn.Tanh()
    y = net.act(x * 2)
    y += 1  # overwrites
    y.sum().backward()
""",
)
case(
    "a distribution inside one that has no summary",
    "y = x.exp()",
    "y = x.abs()",
    """
    from torch.distributions import Independent, Normal
    y = x.exp()
    loss = Independent(Normal(y, 1.0), 1).rsample().sum()
    y += 1  # overwrites
    loss.backward()
""",
)
case(
    "a generator writes after its yield",
    "t += 1",
    "t = t + 1",
    """
    def steps(t):
        yield t
        t += 1  # overwrites
    total = 0
    for y in steps(x * 2):
        total = total + y.sin().sum()
    total.backward()
""",
)
case(
    "a handler",
    "y *= 2",
    "z = y * 2",
    """
    y, table = x.exp(), {'other': 2}
    try:
        y = y * table['scale']
    except KeyError:
        y *= 2  # overwrites
    y.sum().backward()
""",
)
case(
    "a case of match",
    "match 'halve'",
    "match 'keep'",
    """
    y = x.exp()
    match 'halve':
        case 'keep':
            pass
        case _:
            y /= 2  # overwrites
    y.sum().backward()
""",
)
case(
    "a class's own __setattr__",
    "Clipped().value = y",
    "Clipped().value = y * 1",
    """
    class Clipped:
        def __setattr__(self, name, value):
            value.clamp_(max=1)  # overwrites
    y = x.exp()
    Clipped().value = y
    y.sum().backward()
""",
)
case(
    "a custom backward writes what an earlier op saved",
    "Scale.apply(x * w, w)",
    "Scale.apply(x, w) * w",
    """
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, t, by):
            ctx.save_for_backward(by)
            return t * by
        @staticmethod
        def backward(ctx, grad):
            (by,) = ctx.saved_tensors
            by.neg_()  # overwrites
            return -grad * by, None
    w = torch.ones(3, 5)
    (Scale.apply(x * w, w)).sum().backward()
""",
)
case(
    "a state_dict shares the weights",
    "['weight']",
    "['weight'].clone()",
    """
    net = nn.Linear(5, 3)
    solver = torch.optim.SGD(net.parameters(), lr=1)
    net(x).sum().backward()
    loss = (x * net.state_dict()['weight']).sum()
    solver.step()  # overwrites
    loss.backward()
""",
)
case(
    "functional_call uses the tensors that it is given",
    "'weight': fast",
    "'weight': fast * 1",
    """
    net = nn.Linear(5, 3)
    fast = net.weight.clone()
    out = torch.func.functional_call(net, {'weight': fast}, (x,))
    fast -= 0.1  # overwrites
    out.sum().backward()
""",
)
case(
    "replicate padding saves its input",
    "'replicate'",
    "'constant'",
    """
    y = x * 2
    padded = F.pad(y, (1, 1), mode='replicate')
    y[0] = 0  # overwrites
    padded.sum().backward()
""",
)
case(
    "a function's name excuses nothing",
    "plot_and_save(y.detach())",
    "plot_and_save(y.detach().clone())",
    """
    def plot_and_save(t):
        t -= t.min()  # overwrites
    y = x.exp()
    x.sum().backward()
    plot_and_save(y.detach())
    y.sum().backward()
""",
)


@pytest.mark.parametrize("name", CASES)
def test_the_write_is_located_and_the_near_miss_is_not(name, tmp_path):
    program, old, new = CASES[name]
    files, sound = {"train.py": program}, {"train.py": program.replace(old, new)}
    report = fenced(stderr_of(tmp_path, files))
    assert not run(tmp_path, sound).failed

    assert_located(ask(report, files), files)
    assert ask(report, sound).verdict == "unlocated"
