"""The actor follows the updated critic."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
actor, critic = nn.Linear(4, 2), nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 1))
for _ in range(3):
    state, action, reward = torch.randn(7, 4), torch.randn(7, 2), torch.randn(7, 1)
    descend(critic, (critic(torch.hstack([state, action])) - reward).square().mean())
    descend(actor, -critic(torch.hstack([state, actor(state).tanh()])).mean())
result = {"actor": parameters_to_vector(actor.parameters()), "critic": parameters_to_vector(critic.parameters())}
