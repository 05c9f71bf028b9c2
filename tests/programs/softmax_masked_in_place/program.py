"""A bare in-place method call on a softmax's output, reported under anomaly mode.

rule: write-after-activation
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
torch.autograd.set_detect_anomaly(True)
scorer = nn.Linear(6, 5)
padding = torch.tensor([False, False, False, True, True])
scores = scorer(torch.randn(4, 6))
scores.masked_fill_(padding, -3.0)
weights = F.softmax(scores, dim=-1)
weights.masked_fill_(padding, 0.0)  # overwrites
weights.square().sum().backward()
result = {"out": weights, "grads": parameters_to_vector(p.grad for p in scorer.parameters())}
