"""Both losses are computed first and gradients cleared once, so the critic's loss leaks into the generator.

rule: step-before-backward
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
generator, critic = nn.Linear(3, 5), nn.Linear(5, 1)
optimizer_g, optimizer_c = torch.optim.SGD(generator.parameters(), lr=0.1), torch.optim.SGD(critic.parameters(), lr=0.1)
for _ in range(3):
    optimizer_g.zero_grad()
    optimizer_c.zero_grad()
    real, noise = torch.randn(6, 5), torch.randn(6, 3)
    fake = generator(noise)
    critic_loss = critic(fake).mean() - critic(real).mean()
    generator_loss = -critic(fake).mean()
    critic_loss.backward(retain_graph=True)
    optimizer_c.step()  # overwrites
    generator_loss.backward()
    optimizer_g.step()
result = {
    "generator": parameters_to_vector(generator.parameters()),
    "critic": parameters_to_vector(critic.parameters()),
}
