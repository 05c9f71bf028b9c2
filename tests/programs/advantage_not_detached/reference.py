"""The advantage comes from the critic before its step."""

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
actor, critic = nn.Linear(4, 3), nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
for _ in range(3):
    states, actions, returns = torch.randn(6, 4), torch.randint(3, (6,)), torch.randn(6, 1)
    surprise = F.cross_entropy(actor(states), actions, reduction="none")
    descend(actor, (surprise * (returns - critic(states))[:, 0]).mean())
    descend(critic, F.mse_loss(critic(states), returns))
result = {"actor": parameters_to_vector(actor.parameters()), "critic": parameters_to_vector(critic.parameters())}
