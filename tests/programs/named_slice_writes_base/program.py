"""Alias: a named slice is written so that its base changes.

rule: write-through-view
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
decoder = nn.Sequential(nn.Linear(6, 4), nn.Tanh())
pose = decoder(torch.randn(5, 6))
translation = pose[:, :3]
translation *= 10  # overwrites
pose.square().sum().backward()
result = {"out": pose, "grads": parameters_to_vector(p.grad for p in decoder.parameters())}
