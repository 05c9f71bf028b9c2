"""All time steps live in one preallocated tensor.

rule: loop-carried-write
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
transition = nn.Linear(4, 4)
inputs = torch.randn(5, 2, 4)
states = torch.zeros(5, 2, 4)
for t in range(1, 5):
    states[t] = torch.tanh(transition(states[t - 1]) + inputs[t])  # overwrites
states.square().sum().backward()
result = {"out": states, "grads": parameters_to_vector(p.grad for p in transition.parameters())}
