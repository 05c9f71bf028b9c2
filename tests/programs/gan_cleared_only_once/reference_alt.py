"""Both losses are differentiated at the old weights."""

import copy

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
g, c = nn.Linear(3, 5), nn.Linear(5, 1)
for _ in range(3):
    real, noise = torch.randn(6, 5), torch.randn(6, 3)
    old_c = copy.deepcopy(c)
    descend(c, (c(g(noise)) - c(real)).mean())
    descend(g, -old_c(g(noise)).mean())
result = {"generator": parameters_to_vector(g.parameters()), "critic": parameters_to_vector(c.parameters())}
