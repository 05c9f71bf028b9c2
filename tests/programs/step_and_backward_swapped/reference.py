"""The usual order: each batch's gradient is applied at once."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 1))
for _ in range(3):
    descend(model, (model(torch.randn(6, 4)) - torch.randn(6, 1)).square().mean())
result = {"model": parameters_to_vector(model.parameters())}
