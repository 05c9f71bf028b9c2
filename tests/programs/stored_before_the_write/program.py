"""Alias: the tensor is put in a list first, and the list is read after the write.

rule: write-after-activation
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.top = nn.Linear(5, 5), nn.Linear(5, 5)

    def forward(self, x):
        skips = []
        hidden = F.relu(self.stem(x))
        skips.append(hidden)
        hidden += x  # overwrites
        skips.append(self.top(hidden))
        return torch.cat(skips, dim=1)


torch.manual_seed(0)
model = Encoder()
out = model(torch.randn(4, 5))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
