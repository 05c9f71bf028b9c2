"""A running average is divided by, then updated; the counter beside it is harmless.

rule: buffer-update
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(4))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, x):
        out = x / self.scale
        if self.training:
            self.batches += 1
            self.scale.lerp_(x.detach().abs().mean(dim=0), 0.3)  # overwrites
        return out


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 4), Scale())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(6, 5)).square().mean().backward()
    optimizer.step()
result = {"weights": parameters_to_vector(model.parameters()), "scale": model[1].scale}
