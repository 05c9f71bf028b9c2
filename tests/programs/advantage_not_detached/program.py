"""The policy's loss is weighted by an advantage that still has the stepped critic's graph.

rule: step-before-backward
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
actor, critic = nn.Linear(4, 3), nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
actor_optimizer, critic_optimizer = (
    torch.optim.SGD(actor.parameters(), lr=0.1),
    torch.optim.SGD(critic.parameters(), lr=0.1),
)
for _ in range(3):
    states, actions, returns = torch.randn(6, 4), torch.randint(3, (6, 1)), torch.randn(6, 1)
    log_probs = actor(states).log_softmax(dim=1).gather(1, actions)
    advantage = returns - critic(states)
    critic_optimizer.zero_grad()
    advantage.pow(2).mean().backward(retain_graph=True)
    critic_optimizer.step()  # overwrites

    actor_loss = -(log_probs * advantage).mean()
    actor_optimizer.zero_grad()
    actor_loss.backward()
    actor_optimizer.step()
result = {"actor": parameters_to_vector(actor.parameters()), "critic": parameters_to_vector(critic.parameters())}
