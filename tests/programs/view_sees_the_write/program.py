"""Alias: a view taken earlier is read after its base is written.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
conv, head = nn.Conv2d(1, 2, 3), nn.Linear(8, 3)
maps = torch.tanh(conv(torch.randn(5, 1, 4, 4)))
flat = maps.view(5, -1)
maps *= 0.5  # overwrites
out = head(flat)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (conv, head) for p in m.parameters())}
