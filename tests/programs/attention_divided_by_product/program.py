"""Precedence: the right side of `/=` is a product, spread over several lines.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
query, heads, temperature = nn.Linear(6, 6), 2, 0.7
tokens = torch.randn(2, 5, 6)
attention = torch.softmax(query(tokens) @ tokens.transpose(1, 2), dim=-1)
attention /= (  # overwrites
    heads  # averaged over the heads later
    * temperature
)
out = attention @ tokens
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in query.parameters())}
