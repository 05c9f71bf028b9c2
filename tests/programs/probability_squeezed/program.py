"""`squeeze_` inside an expression; the one on the labels is harmless.

rule: inplace-shape-change
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid())
probability = model(torch.randn(4, 6))
labels = torch.tensor([[0.0], [1.0], [1.0], [0.0]])
labels.squeeze_(1)
loss = F.binary_cross_entropy(probability.squeeze_(1), labels)  # overwrites
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in model.parameters())}
