"""A coverage vector is fed to a layer and then added to, in every decoding step.

rule: loop-carried-write
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
feedback = nn.Linear(5, 5)
energies = torch.randn(3, 2, 5)
coverage = torch.zeros(2, 5)
for energy in energies:
    attention = torch.softmax(energy + feedback(coverage), dim=1)
    coverage += attention  # overwrites
coverage.square().sum().backward()
result = {"out": coverage, "grads": parameters_to_vector(p.grad for p in feedback.parameters())}
