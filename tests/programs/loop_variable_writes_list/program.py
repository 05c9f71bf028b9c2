"""Alias: the loop variable is written so that the list's items change.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
heads = nn.ModuleList([nn.Linear(6, 3) for _ in range(3)])
x, prior = torch.randn(4, 6), torch.randn(3)
scores = [torch.sigmoid(head(x)) for head in heads]
for score in scores:
    score += prior  # overwrites
out = torch.stack(scores)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in heads.parameters())}
