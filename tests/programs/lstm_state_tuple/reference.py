"""Gradients flow through both steps of a chunk, and no further."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
cell = nn.LSTMCell(3, 4)
h = c = torch.zeros(2, 4)
for _ in range(3):
    first, second = torch.randn(2, 2, 3)
    middle = cell(first, (h.detach(), c.detach()))
    h, c = cell(second, middle)
    descend(cell, (middle[0] - 1).square().mean() + (h - 1).square().mean())
result = {"weights": parameters_to_vector(cell.parameters())}
