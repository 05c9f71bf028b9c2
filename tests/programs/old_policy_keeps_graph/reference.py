"""The old policy is a constant, in the first epoch too."""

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
policy = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
states, actions, advantages = torch.randn(6, 4), torch.randint(3, (6, 1)), torch.randn(6, 1)
frozen = copy.deepcopy(policy).requires_grad_(False)
for _ in range(3):
    ratio = policy(states).softmax(dim=1) / frozen(states).softmax(dim=1)
    descend(policy, -(ratio.gather(1, actions) * advantages).mean())
result = {"weights": parameters_to_vector(policy.parameters())}
