"""Small probabilities are zeroed by a mask; the same assignment on the input is harmless.

rule: write-through-view
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Linear(6, 5)
x = torch.randn(4, 6)
x[x < -1] = 0
probabilities = model(x).softmax(dim=1)
probabilities[probabilities < 0.15] = 0  # overwrites
probabilities.square().sum().backward()
result = {"out": probabilities, "grads": parameters_to_vector(p.grad for p in model.parameters())}
