"""The weights are clipped before the forward pass."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
critic = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
for _ in range(3):
    critic.load_state_dict({name: value.clamp(-0.3, 0.3) for name, value in critic.state_dict().items()})
    descend(critic, critic(torch.randn(6, 4)).mean() - critic(torch.randn(6, 4) + 1).mean())
result = {"weights": parameters_to_vector(critic.parameters())}
