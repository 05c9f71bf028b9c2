"""A residual block adds its shortcut after the activation; its twin adds it after a norm, which is harmless.

rule: write-after-activation
"""

import torch
from blocks import PostActivation, PreActivation
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Sequential(PostActivation(3), PreActivation(3))
out = model(torch.randn(2, 3, 5, 5))
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
