"""One in-place module has two uses: the first relies on its side effect, the second is at fault.

rule: inplace-module
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.side = nn.Linear(6, 5), nn.Linear(5, 5), nn.Linear(5, 5)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        x = self.first(x)
        self.relu(x)
        x = self.second(x)
        side = self.side(x)
        x = self.relu(x)  # overwrites
        return x + side


torch.manual_seed(0)
model = Net()
out = model(torch.randn(4, 6))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
