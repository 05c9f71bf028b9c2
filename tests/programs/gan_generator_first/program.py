"""The discriminator's loss reaches the stepped generator; gradients are cleared in between.

rule: step-before-backward
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
generator, discriminator = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5)), nn.Linear(5, 1)
optimizer_g, optimizer_d = (
    torch.optim.SGD(generator.parameters(), lr=0.1),
    torch.optim.SGD(discriminator.parameters(), lr=0.1),
)
for _ in range(3):
    real, noise = torch.randn(6, 5), torch.randn(6, 3)
    fake = generator(noise)
    optimizer_g.zero_grad()
    loss_g = (discriminator(fake) - 1).square().mean()
    loss_g.backward(retain_graph=True)
    optimizer_g.step()  # overwrites

    optimizer_d.zero_grad()
    loss_d = (discriminator(real) - 1).square().mean() + discriminator(fake).square().mean()
    loss_d.backward()
    optimizer_d.step()
result = {
    "generator": parameters_to_vector(generator.parameters()),
    "discriminator": parameters_to_vector(discriminator.parameters()),
}
