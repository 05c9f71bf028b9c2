"""A bare `unsqueeze_` on attention weights.

rule: inplace-shape-change
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
scorer = nn.Linear(6, 5)
query, memory = torch.randn(3, 6), torch.randn(3, 5, 4)
weights = F.softmax(scorer(query), dim=1)
weights.unsqueeze_(1)  # overwrites
context = torch.bmm(weights, memory)
context.square().sum().backward()
result = {"out": context, "grads": parameters_to_vector(p.grad for p in scorer.parameters())}
