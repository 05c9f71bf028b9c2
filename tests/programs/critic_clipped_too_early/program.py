"""Weight clipping sits between the critic's forward and backward passes.

rule: parameter-update
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
critic = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
for _ in range(3):
    loss = critic(torch.randn(6, 4)).mean() - critic(torch.randn(6, 4) + 1).mean()
    with torch.no_grad():
        for parameter in critic.parameters():
            parameter.clamp_(-0.3, 0.3)  # overwrites
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
result = {"weights": parameters_to_vector(critic.parameters())}
