"""The generator's loss reuses scores from before the discriminator's step.

rule: step-before-backward
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
generator, discriminator = nn.Linear(3, 5), nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer_g, optimizer_d = (
    torch.optim.SGD(generator.parameters(), lr=0.1),
    torch.optim.SGD(discriminator.parameters(), lr=0.1),
)
for _ in range(3):
    real, noise = torch.randn(6, 5), torch.randn(6, 3)
    fake = generator(noise)
    fake_score = discriminator(fake)
    loss_d = F.softplus(-discriminator(real)).mean() + F.softplus(fake_score).mean()
    optimizer_d.zero_grad()
    loss_d.backward(retain_graph=True)
    optimizer_d.step()  # overwrites

    loss_g = F.softplus(-fake_score).mean()
    optimizer_g.zero_grad()
    loss_g.backward()
    optimizer_g.step()
result = {
    "generator": parameters_to_vector(generator.parameters()),
    "discriminator": parameters_to_vector(discriminator.parameters()),
}
