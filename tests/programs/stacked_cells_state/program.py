"""The hidden states of two stacked cells are rows of one tensor.

rule: loop-carried-write
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.ModuleList([nn.GRUCell(4, 4), nn.GRUCell(4, 4)])

    def forward(self, sequence):
        hidden = torch.zeros(2, sequence.size(1), 4)
        for x in sequence:
            for depth, cell in enumerate(self.cells):
                x = cell(x, hidden[depth])
                hidden[depth] = x  # overwrites
        return hidden


torch.manual_seed(0)
model = Stack()
out = model(torch.randn(3, 5, 4))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
