"""Dtype: `+=` keeps float32 where `+` would widen to float64 and break the next layer.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 4), nn.Linear(4, 2)
offsets = torch.linspace(0, 1, 4, dtype=torch.float64)
hidden = encoder(torch.randn(5, 6)).relu()
hidden += offsets  # overwrites
out = head(hidden)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
