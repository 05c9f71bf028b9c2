"""Precedence: the right side of `-=` is a difference.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2), nn.Tanh())

    def forward(self, state, trim, drift):
        action = self.net(state)
        action -= trim - drift  # overwrites
        return action


torch.manual_seed(0)
policy = Policy()
action = policy(torch.randn(5, 6), torch.randn(2), torch.randn(2))
action.square().sum().backward()
result = {"out": action, "grads": parameters_to_vector(p.grad for p in policy.parameters())}
