"""The discriminator sees samples from the updated generator."""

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
g, d = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(), nn.Conv2d(2, 1, 1)), nn.Conv2d(1, 1, 3)
for _ in range(3):
    photo, painting = torch.randn(2, 1, 4, 4), torch.randn(2, 1, 4, 4)
    descend(g, F.softplus(-d(g(photo))).mean())
    descend(d, F.softplus(d(g(photo))).mean() + F.softplus(-d(painting)).mean())
result = {"generator": parameters_to_vector(g.parameters()), "discriminator": parameters_to_vector(d.parameters())}
