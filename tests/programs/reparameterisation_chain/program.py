"""A chain of in-place methods, in which the second overwrites the result of `exp_`.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean, self.log_variance = nn.Linear(6, 3), nn.Linear(6, 3)

    def forward(self, x):
        std = self.log_variance(x).mul(0.5).exp_()
        return std.mul_(torch.randn_like(std)).add_(self.mean(x))  # overwrites


torch.manual_seed(0)
model = Encoder()
code = model(torch.randn(4, 6))
code.square().sum().backward()
result = {"out": code, "grads": parameters_to_vector(p.grad for p in model.parameters())}
