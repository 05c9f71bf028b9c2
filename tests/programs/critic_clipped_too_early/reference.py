"""The gradient is taken at the weights that the forward pass used, and applied to the clipped ones."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
critic = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
for _ in range(3):
    loss = critic(torch.randn(6, 4)).mean() - critic(torch.randn(6, 4) + 1).mean()
    gradients = torch.autograd.grad(loss, list(critic.parameters()))
    with torch.no_grad():
        for parameter, gradient in zip(critic.parameters(), gradients, strict=True):
            parameter.copy_(parameter.clamp(-0.3, 0.3) - 0.1 * gradient)
result = {"weights": parameters_to_vector(critic.parameters())}
