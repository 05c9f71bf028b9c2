"""A function takes the flag by position, after its slope.

rule: inplace-module
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 8), nn.Linear(8, 2)
hidden = torch.tanh(encoder(torch.randn(4, 6)))
out = head(F.leaky_relu(hidden, 0.2, True))  # overwrites
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
