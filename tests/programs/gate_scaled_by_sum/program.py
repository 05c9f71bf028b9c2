"""Precedence: the right side of `*=` is a sum.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
gate_layer, boost = nn.Linear(6, 4), torch.randn(4)
gate = torch.sigmoid(gate_layer(torch.randn(5, 6)))
gate *= 1 + boost  # overwrites
gate.sum().backward()
result = {"out": gate, "grads": parameters_to_vector(p.grad for p in gate_layer.parameters())}
