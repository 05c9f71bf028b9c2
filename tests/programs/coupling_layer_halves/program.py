"""One half is saved and the other written: disjoint slices share a version counter.

rule: write-through-view
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Coupling(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = nn.Linear(3, 3)

    def forward(self, x):
        x[:, 3:] = x[:, 3:] + self.shift(x[:, :3])  # overwrites
        return x


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 6), Coupling())
out = model(torch.randn(4, 5))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
