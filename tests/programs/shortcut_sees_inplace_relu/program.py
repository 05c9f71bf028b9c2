"""Side effect: the shortcut is read after the in-place relu, so it carries the rectified values.

rule: inplace-module
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Unit(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(6, 5), nn.Tanh())
        self.act = nn.ReLU(inplace=True)
        self.body = nn.Linear(5, 5)

    def forward(self, x):
        x = self.stem(x)
        branch = self.body(self.act(x))  # overwrites
        return branch + x


torch.manual_seed(0)
model = Unit()
out = model(torch.randn(4, 6))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
