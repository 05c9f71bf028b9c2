"""A pre-norm block adds to the tensor that its norm saved.

rule: write-to-saved-input
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(6)
        self.mlp = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 6))

    def forward(self, x):
        x += self.mlp(self.norm(x))  # overwrites
        return x


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(10, 6), Block())
out = model(torch.tensor([[1, 4, 2], [7, 0, 3]]))
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
