"""Autocast: `+=` keeps bfloat16 where `+` would widen to float32.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
layer = nn.Linear(6, 6)
x = torch.randn(4, 6)
with torch.autocast("cpu", dtype=torch.bfloat16):
    out = torch.relu(layer(x))
    out += x  # overwrites
out.float().square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in layer.parameters())}
