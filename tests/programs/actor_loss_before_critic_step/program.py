"""The actor's loss runs through the critic, which a generic helper steps first.

rule: step-before-backward
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


def optimise(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()  # overwrites


class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 1))
        self.actor_optimizer = torch.optim.SGD(self.actor.parameters(), lr=0.1)
        self.critic_optimizer = torch.optim.SGD(self.critic.parameters(), lr=0.1)

    def learn(self, state, action, reward):
        critic_loss = F.mse_loss(self.critic(torch.cat([state, action], dim=1)), reward)
        actor_loss = -self.critic(torch.cat([state, self.actor(state)], dim=1)).mean()
        optimise(self.critic_optimizer, critic_loss)
        optimise(self.actor_optimizer, actor_loss)


torch.manual_seed(0)
agent = Agent()
for _ in range(3):
    agent.learn(torch.randn(7, 4), torch.randn(7, 2), torch.randn(7, 1))
result = {
    "actor": parameters_to_vector(agent.actor.parameters()),
    "critic": parameters_to_vector(agent.critic.parameters()),
}
