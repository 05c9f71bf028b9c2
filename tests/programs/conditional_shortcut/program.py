"""Precedence: the right side of `+=` is a conditional expression.

rule: write-after-activation
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


class Block(nn.Module):
    def __init__(self, width, residual):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.residual = residual

    def forward(self, x):
        out = F.relu(self.linear(x))
        out += x if self.residual else 0.5  # overwrites
        return out


torch.manual_seed(0)
model = nn.Sequential(Block(6, residual=True), Block(6, residual=False))
out = model(torch.randn(4, 6))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
