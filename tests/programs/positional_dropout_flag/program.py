"""The flag is passed by position.

rule: inplace-module
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.scores = nn.Linear(6, 8), nn.Linear(8, 2)
        self.act = nn.ReLU(True)
        self.drop = nn.Dropout(0.25, True)

    def forward(self, x):
        x = self.act(self.hidden(x))
        x = self.drop(x)  # overwrites
        return self.scores(x)


torch.manual_seed(0)
model = Head()
out = model(torch.randn(4, 6))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
