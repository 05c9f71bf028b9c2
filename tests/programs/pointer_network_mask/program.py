"""Each decoding step marks a city in the mask that the previous step saved.

rule: loop-carried-write
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
pointer = nn.Linear(6, 5)
scores = pointer(torch.randn(3, 6))
visited = torch.zeros(3, 5, dtype=torch.bool)
log_likelihood = 0
for _ in range(4):
    log_probs = scores.masked_fill(visited, -1e9).log_softmax(dim=1)
    city = log_probs.argmax(dim=1, keepdim=True)
    log_likelihood += log_probs.gather(1, city).sum()
    visited.scatter_(1, city, True)  # overwrites
log_likelihood.backward()
result = {"loss": log_likelihood, "grads": parameters_to_vector(p.grad for p in pointer.parameters())}
