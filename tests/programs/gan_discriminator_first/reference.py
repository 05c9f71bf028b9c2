"""The generator plays against the updated discriminator."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
g, d = nn.Linear(3, 5), nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1))
for _ in range(3):
    real, noise = torch.randn(6, 5), torch.randn(6, 3)
    descend(d, F.softplus(-d(real)).mean() + F.softplus(d(g(noise))).mean())
    descend(g, F.softplus(-d(g(noise))).mean())
result = {"generator": parameters_to_vector(g.parameters()), "discriminator": parameters_to_vector(d.parameters())}
