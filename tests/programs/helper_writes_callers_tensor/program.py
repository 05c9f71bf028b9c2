"""Alias: a helper returns nothing and is called for its effect on the caller's tensor.

rule: write-after-activation
"""

import torch
from preprocess import subtract_mean
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
decoder = nn.Sequential(nn.Conv2d(2, 3, 1), nn.Tanh())
image = decoder(torch.randn(2, 2, 4, 4))
subtract_mean(image)
image.square().mean().backward()
result = {"out": image, "grads": parameters_to_vector(p.grad for p in decoder.parameters())}
