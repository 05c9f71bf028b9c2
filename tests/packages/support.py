"""An environment with one faulty package, and programs that call it on real torch."""

import importlib
import runpy
import sys
from contextlib import contextmanager, nullcontext

import pytest
import torch

from bot.trace import agent

LAYERS = """\
import torch
from torch import nn


class Shift(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.offset = nn.Parameter(torch.ones(width))

    def forward(self, x):
        x += self.offset
        return x


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        gate = torch.sigmoid(self.linear(x))
        gate += x
        return gate


class Halve(nn.Module):
    def __init__(self, inplace=True):
        super().__init__()
        self.inplace = inplace

    def forward(self, x):
        return x.mul_(0.5) if self.inplace else x.mul(0.5)


class Apply(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


def squash(x):
    return torch.tanh(x)


def centre(x):
    x -= 1


def fit(net, x):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    loss = net(net(x)).sum()
    loss.backward(retain_graph=True)
    optimizer.step()
    loss.backward()


class Descent(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.sub_(parameter.grad)
"""
START = """\
import torch
from torch import nn

import blocks

torch.manual_seed(0)
net = nn.Linear(4, 4)
x = torch.randn(3, 4)
"""
END = "loss = out.pow(2).sum()\nloss.backward()\n"
PROGRAMS = {
    "argument": "shift = blocks.Shift(4)\nh = torch.sigmoid(net(x))\nout = shift(h)\n" + END,
    "inside": "gate = blocks.Gate(4)\nout = gate(\n    net(x),\n)\n" + END,
    "flag": "halve = blocks.Halve()\nh = torch.sigmoid(net(x))\nout = halve(h)\n" + END,
    "read_again": "shift = blocks.Shift(4)\nh = torch.sigmoid(net(x))\nout = shift(h)\nout = out * h\n" + END,
    "alias": "shift = blocks.Shift(4)\nh = torch.sigmoid(net(x))\nrow = h[0]\nout = shift(h)\nout = out * row\n" + END,
    "procedure": "out = torch.sigmoid(net(x))\nblocks.centre(out)\n" + END,
    "own_module": "act = blocks.Apply(nn.ReLU(inplace=True))\nh = torch.sigmoid(net(x))\nout = act(h)\n" + END,
    "own_write": "out = blocks.squash(net(x))\nout += 1\n" + END,
    "torch_flag": "act = nn.ReLU(inplace=True)\nh = torch.sigmoid(net(x))\nout = act(h)\n" + END,
    "its_loop": "blocks.fit(net, x)\n",
    "its_optimizer": (
        "optimizer = blocks.Descent(net.parameters())\nloss = net(net(x)).sum()\nloss.backward(retain_graph=True)\n"
        "optimizer.step()\nloss.backward()\n"
    ),
}


def line_of(text, source=LAYERS):
    return next(number for number, line in enumerate(source.splitlines(), 1) if text in line)


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def install(folder, version="1.2.0"):
    files = {"blocks/__init__.py": "from .layers import *\n", "blocks/layers.py": LAYERS}
    record = f"torch_blocks-{version}.dist-info"
    files[f"{record}/RECORD"] = "".join(f"{name},,\n" for name in files)
    files[f"{record}/METADATA"] = f"Metadata-Version: 2.1\nName: torch-blocks\nVersion: {version}\n"
    write_files(folder, files)


class World:
    def __init__(self, root):
        self.venv, self.project = root / "venv", root / "project"
        self.site = self.venv / "lib/python3.11/site-packages"
        self.script = self.project / "train.py"
        install(self.site)
        self.project.mkdir()

    def write(self, program):
        self.script.write_text(START + PROGRAMS[program])

    @contextmanager
    def _importable(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(self.site)
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setattr(agent, "_START_FOLDER", str(self.project))
            importlib.invalidate_caches()
            try:
                yield
            finally:
                for name in [name for name in sys.modules if name.partition(".")[0] == "blocks"]:
                    del sys.modules[name]

    def train(self, copying=False):
        """The loss and the gradient. With `copying`, what the faulty program means."""
        hooks = torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: t) if copying else nullcontext()
        with self._importable(), hooks:
            names = runpy.run_path(str(self.script))
        return names["loss"].item(), names["net"].weight.grad.tolist()

    def fault(self, mechanism="auto"):
        tracer = agent.Tracer(mechanism, on_fault=lambda fault: None)
        with self._importable(), tracer, pytest.raises(RuntimeError, match="inplace operation"):
            runpy.run_path(str(self.script), run_name="__main__")
        (fault,) = tracer.faults
        return fault

    def block(self):
        return agent.format_block(self.fault(), str(self.project))

    def log(self):
        """What Python prints without the tracer."""
        fault = self.fault()
        frames = "".join(f'  File "{path}", line {line}, in {name}\n' for path, line, name in fault.backward)
        return f"torch {fault.torch}\nTraceback (most recent call last):\n{frames}RuntimeError: {fault.message}\n"
