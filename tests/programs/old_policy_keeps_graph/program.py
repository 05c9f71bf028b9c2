"""The old policy's log-probabilities are computed once, with their graph, and used in every epoch.

rule: graph-carried-across-iterations
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
states, actions, advantages = torch.randn(6, 4), torch.randint(3, (6, 1)), torch.randn(6, 1)
old_log_probs = policy(states).log_softmax(dim=1).gather(1, actions)
for _ in range(3):
    log_probs = policy(states).log_softmax(dim=1).gather(1, actions)
    loss = -(torch.exp(log_probs - old_log_probs) * advantages).mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()  # overwrites
result = {"weights": parameters_to_vector(policy.parameters())}
