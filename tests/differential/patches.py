"""Random programs with holders, branches, dtypes and lazy readers, and whether a `safe` patch keeps their meaning.

The meaning is what the program computes when autograd saves copies, under every option and in eval mode.
"""

import contextlib
import itertools
import random
import sys
import traceback
from dataclasses import dataclass
from textwrap import indent
from unittest import mock

import torch

from bot.doctor import diagnose
from bot.model.diagnosis import Verdict
from bot.report import parse_report
from bot.source import SourceTree

PATH = "train.py"
OPTIONS = [[*aux, *mode] for aux, mode in itertools.product(([], ["--aux"]), ([], ["--mode", "b"]))]
PROGRAM = """\
import argparse
import collections
import dataclasses
import functools
import queue
import types

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--aux", action="store_true")
parser.add_argument("--mode", default="a")
args = parser.parse_args()
LOG = []
TABLE = {{"a": torch.neg, "b": lambda t: t}}
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Box:
    item: object


def remember(t):
    LOG.append(t)
    return t


def same(t):
    return t


def twice(t):
    return t, t


def shift(t, by):
    t += by
    return t


def lazily(t):
    yield t * 2


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.last = nn.Linear(4, 4), 0

    def forward(self, t):
        self.last = torch.tanh(self.inner(t))
        return self.last


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(4, 4)
        self.b, self.c = nn.Linear(4, 4), nn.Linear(4, 4)
        self.act = nn.ReLU()
        self.eager = nn.ReLU(inplace=True)
        self.drop = nn.Dropout(0.3)
        self.tail = nn.Sequential(nn.Dropout(0.2), nn.LeakyReLU(0.1, inplace=True))
        self.block = Block()
        self.maybe = nn.Identity() if args.mode == "b" else nn.Linear(4, 4)
        self.ops = nn.ModuleDict({{"a": nn.Linear(4, 4), "b": nn.Identity()}})
        self.stack = nn.Sequential(*[nn.Linear(4, 4) for _ in range(1 - args.aux)])
        self.optional = nn.LeakyReLU(0.1, inplace=bool(args.aux))
        self.register_buffer("table", torch.tensor(np.cos(np.arange(4) / 3)))
        self.register_buffer("narrow", torch.from_numpy(np.arange(4).astype(np.float32)))
        self.register_buffer("wide", torch.ones(4, dtype=torch.float64))

    def forward(self, x):
        h, g, pre, extra = self.a(x), self.b(x), self.c(x), 0
{body}


torch.manual_seed(0)
net = Net()
hooked = []
{setup}
out = net(torch.randn(3, 4))
out.square().sum().backward()
result = [out, *(p.grad for p in net.parameters()), *LOG, *hooked, net.block.last]
net.eval()
with torch.no_grad():
    result.append(net(torch.ones(3, 4)))
"""
PRODUCERS = [
    "h = torch.relu(self.a(x))",
    "h = self.act(self.a(x))",
    "h = self.a(x).sigmoid()",
    "h = self.eager(pre)",
    "h = F.relu(pre, inplace=True)",
    "h = self.eager(self.maybe(pre))",
    "h = self.drop(torch.tanh(pre))",
    "h = self.maybe(pre.exp())",
    "h = self.block(x)",
    "h = remember(pre.tanh())",
    "h = same(pre.tanh())",
    "h, g = twice(pre.tanh())",
    "h = g = pre.exp()",
    "h = pre.half().sigmoid()",
    "extra = extra + self.b(h)",
    "extra = extra + h.square() + h.sin() + h.cos()",
]
# How the tensor is kept, and how it is read from there.
HOLDERS = [
    ("{k} = h", "{k}"),
    ("{k} = h.view(3, 4)", "{k}"),
    ("{k} = h[:, :1]", "{k}"),
    ("{k} = h.t()", "{k}.t()"),
    ("{k} = h.detach()", "{k}"),
    ("{k} = h.data", "{k}"),
    ("{k} = h.detach().numpy()", "float({k}.sum())"),
    ("{k} = h.contiguous().float()", "{k}"),
    ("{k} = self.drop(h.float())", "{k}"),
    ("{k} = h if args.aux else g", "{k}"),
    ("{k} = h.clone()", "{k}"),
    ("{k} = h * 2", "{k}"),
    ("{k} = [h]", "{k}[0]"),
    ("{k} = [g] + [h]", "{k}[1]"),
    ("{k} = []\n{k} += [h]", "{k}[0]"),
    ("{k} = []\n{k}.append(h)", "{k}.pop()"),
    ("{k} = [t for t in (h, g)]", "sum({k})"),
    ("{k} = {{'h': h}}", "{k}['h']"),
    ("{k} = {{}}\n{k}['h'] = h", "{k}.get('h')"),
    ("{k} = collections.deque([h])", "{k}[0]"),
    ("{k} = queue.SimpleQueue()\n{k}.put(h)", "{k}.get()"),
    ("{k} = Pair(h, g)", "{k}.left"),
    ("{k} = Box(h)", "{k}.item"),
    ("{k} = types.SimpleNamespace(v=h)", "{k}.v"),
    ("{k} = functools.partial(torch.mul, h)", "{k}(2)"),
    ("{k} = h.mul", "{k}(2)"),
    ("{k} = lambda t=h: t + 1", "{k}()"),
    ("{k}_seen = h\n{k} = lambda: {k}_seen + 1", "{k}()"),
    ("def {k}(t=h):\n    return t + 1", "{k}()"),
    ("{k} = lazily(h)", "next({k})"),
    ("{k} = (t + 1 for t in [h])", "next({k})"),
    ("{k} = map(torch.neg, [h])", "next({k})"),
    ("{k} = iter([h])", "next({k})"),
    ("self.{k} = h", "self.{k}"),
    ("setattr(self, '{k}', h)", "self.{k}"),
    ("{k}, _ = twice(h)", "{k}"),
    ("{k} = h.narrow(1, 0, 2)", "{k}.sum()"),
    ("({k} := h)", "{k}"),
    ("for {k} in [h]:\n    pass", "{k}"),
    ("{k} = h", "float(f'{{{k}.sum():.4f}}')"),
    ("{k} = TABLE[args.mode](h)", "{k}"),
    ("{k} = self.ops[args.mode](h)", "{k}"),
    ("{k} = self.stack(h)", "{k}"),
    ("{k} = self.optional(h)", "{k}"),
    ("remember(h)", "0"),
    ("pass", "pre"),
    ("pass", "g"),
]
WRITES = [
    "h += g",
    "h += self.b(x)",
    "h -= 1",
    "h *= 0.5",
    "h /= g.detach().abs() + 1",
    "h += self.table",
    "h += self.narrow",
    "h *= self.wide * 2",
    "h += g.double()",
    "h += self.wide if args.aux else 1.0",
    "h += torch.as_tensor(np.ones(4))",
    "h.add_(self.table)",
    "h.mul_(2)",
    "h = h.clamp_(max=0.5)",
    "g = h.mul_(3)",
    "h[:, 0] = 0",
    "h[1] += 1",
    "h[:, :2].mul_(2)",
    "h = shift(h, 1)",
    "g = shift(h, 2)",
    "h = self.eager(h)",
    "g = self.tail(h)",
    "h = F.dropout(h, 0.4, self.training, inplace=True)",
    "for _ in range(2):\n    h += 1",
]
CONDITIONS = ["args.aux", "not args.aux", "args.mode == 'b'", "args.mode == 'a'", "not self.training", "self.training"]
HOOKS = [
    "net.act.register_forward_hook(lambda m, i, o: hooked.append(o))",
    "net.eager.register_forward_hook(lambda m, i, o: hooked.append(i[0]))",
    "net.act.register_forward_hook(lambda m, i, o: hooked.append(o.sum().item()))",
    "if args.aux:\n    net.act.register_forward_hook(lambda m, i, o: hooked.append(o))",
]


def _under(condition, body, otherwise=None):
    text = f"if {condition}:\n{indent(body, '    ')}"
    return f"{text}\nelse:\n{indent(otherwise, '    ')}" if otherwise else text


def _one_of(rng, statements):
    first, roll = rng.choice(statements), rng.random()
    return first if roll < 0.7 else _under(rng.choice(CONDITIONS), first, rng.choice(statements) * (roll > 0.8))


def _read(rng, reader):
    statement, roll = f"extra = extra + {reader}", rng.random()
    if roll < 0.4:
        return statement
    if roll < 0.7:
        return _under(rng.choice(CONDITIONS), statement)
    if roll < 0.8:
        return _under("not self.training", f"return h + {reader}")
    return f"try:\n    {{'a': 1}}[args.mode]\nexcept KeyError:\n    {statement}" if roll < 0.9 else "pass"


def program(*lines, setup=""):
    return PROGRAM.format(body=indent("\n".join([*lines, "return h * 1 + extra"]), " " * 8), setup=setup)


def generate(seed):
    rng = random.Random(seed)
    held = [[part.format(k=f"k{n}") for part in rng.choice(HOLDERS)] for n in range(rng.choice((0, 1, 1, 2)))]
    writes = [_one_of(rng, WRITES) for _ in range(rng.choice((1, 1, 2)))]
    lines = [_one_of(rng, PRODUCERS), *(keep for keep, _ in held), *writes, *(_read(rng, read) for _, read in held)]
    return program(*lines, setup=rng.choice(HOOKS) if rng.random() < 0.15 else "")


def _run(source, options, copies=False):
    """The program's results, or the traceback."""
    names = {"__name__": "__main__"}
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda tensor: tensor)
    try:
        with mock.patch.object(sys, "argv", [PATH, *options]), hooks if copies else contextlib.nullcontext():
            exec(compile(source, PATH, "exec"), names)
    except (RuntimeError, TypeError) as error:
        return "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))
    return names["result"]


def _is_same(got, expected):
    if not isinstance(got, torch.Tensor) or not isinstance(expected, torch.Tensor):
        return type(got) is type(expected) and got == expected
    # Gradients that are summed in another order round differently, in proportion to the largest of them.
    rounding = 8 * torch.finfo(expected.dtype).eps * max(1.0, float(expected.detach().nan_to_num().abs().max()))
    return got.dtype == expected.dtype and torch.allclose(got, expected, rtol=1e-4, atol=rounding, equal_nan=True)


def difference(source, patched):
    """How the patched program departs from the meaning of the original, or nothing."""
    for options in OPTIONS:
        expected, got = _run(source, options, copies=True), _run(patched, options)
        if isinstance(expected, str):
            continue  # it has another fault under these options, and so no meaning
        if isinstance(got, str):
            return f"raises with {options}: {got.splitlines()[-1][:200]}"
        if len(got) != len(expected) or not all(map(_is_same, got, expected)):
            return f"differs with {options}"
    return ""


@dataclass(frozen=True)
class Trial:
    outcome: str  # "healthy", "unlocated", "refused", "review", "safe", or "wrong": safe, and yet it differs
    strategy: str = ""
    detail: str = ""


def try_patch(source):
    failures = (_run(source, options) for options in OPTIONS)
    stderr = next((one for one in failures if isinstance(one, str) and "modified by an inplace" in one), None)
    if stderr is None:
        return Trial("healthy")
    diagnosis = diagnose(parse_report(stderr), SourceTree.from_files({PATH: source.encode()}))
    if diagnosis.verdict is not Verdict.LOCATED:
        return Trial("unlocated")
    fix = diagnosis.findings[0].fix
    if fix is None:
        return Trial("refused", detail=diagnosis.findings[0].no_fix_reason)
    changed = "".join(f"{line}\n" for line in fix.diff.splitlines()[2:] if line.startswith(("+", "-")))
    if fix.safety != "safe":
        return Trial("review", fix.strategy, changed + "\n".join(fix.caveats))
    departure = difference(source, fix.changes[0].after.decode())
    return Trial("wrong" if departure else "safe", fix.strategy, changed + departure)
