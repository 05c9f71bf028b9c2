"""The discriminator sees samples from the updated generator."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
g, d = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5)), nn.Linear(5, 1)
for _ in range(3):
    real, noise = torch.randn(6, 5), torch.randn(6, 3)
    descend(g, (d(g(noise)) - 1).square().mean())
    descend(d, (d(real) - 1).square().mean() + d(g(noise)).square().mean())
result = {"generator": parameters_to_vector(g.parameters()), "discriminator": parameters_to_vector(d.parameters())}
