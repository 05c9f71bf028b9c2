"""An embedding saves its indices, which are then advanced; the other `+=` is on a plain number.

rule: write-to-saved-input
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
table = nn.Embedding(8, 4)
positions = torch.arange(3)
lookups = 0
current = table(positions)
positions += 1  # overwrites
following = table(positions)
lookups += 2
loss = (current * following).sum() / lookups
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in table.parameters())}
