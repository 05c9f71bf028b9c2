"""Broadcasting: a learned table without a batch dimension is added to every sample.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Embed(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(3, 6)
        self.position = nn.Parameter(torch.randn(1, 5, 6))

    def forward(self, patches):
        tokens = self.project(patches).tanh()
        tokens += self.position  # overwrites
        return tokens


torch.manual_seed(0)
model = Embed()
out = model(torch.randn(2, 5, 3))
out.square().sum().backward()
result = {
    "out": out,
    "table": model.position.grad,
    "grads": parameters_to_vector(p.grad for p in model.project.parameters()),
}
