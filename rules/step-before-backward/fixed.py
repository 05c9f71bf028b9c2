import torch
from torch import nn
from torch.nn.functional import softplus

generator, critic = nn.Linear(4, 8), nn.Linear(8, 1)
generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)

fake = generator(torch.randn(5, 4))
fake_score = critic(fake.detach())
critic_loss = softplus(fake_score).mean() + softplus(-critic(torch.randn(5, 8))).mean()
critic_optimizer.zero_grad()
critic_loss.backward()
critic_optimizer.step()

fake_score = critic(fake)
generator_optimizer.zero_grad()
softplus(-fake_score).mean().backward()
generator_optimizer.step()
