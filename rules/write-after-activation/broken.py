import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        out = torch.relu(self.linear(x))
        out += x  # overwrites
        return out.mean(dim=1)


Residual(8)(torch.randn(4, 8)).sum().backward()
