"""The probe sees the updated encoder's features."""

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
encoder, probe = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 5)), nn.Linear(5, 2)
optimizer = torch.optim.AdamW(encoder.parameters(), lr=0.05)
for _ in range(3):
    x, labels = torch.randn(6, 5), torch.randint(2, (6,))
    (encoder(x) - x).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    descend(probe, F.cross_entropy(probe(encoder(x)), labels))
result = {"encoder": parameters_to_vector(encoder.parameters()), "probe": parameters_to_vector(probe.parameters())}
