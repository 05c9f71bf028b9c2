"""A mask of running episodes is narrowed after each step has multiplied by it.

rule: loop-carried-write
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
reward_model = nn.Linear(4, 1)
observations = torch.randn(4, 6, 4)
alive = torch.ones(6)
total = torch.zeros(6)
for observation in observations:
    total += reward_model(observation).squeeze(1) * alive
    alive *= observation[:, 0] > -0.5  # overwrites
total.sum().backward()
result = {"out": total, "grads": parameters_to_vector(p.grad for p in reward_model.parameters())}
