"""Alias: a second name for the tensor is read after the write.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 6), nn.Linear(6, 2)
x = torch.randn(4, 6)
hidden = torch.relu(encoder(x))
features = hidden
hidden += x  # overwrites
out = head(features) + hidden.mean()
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
