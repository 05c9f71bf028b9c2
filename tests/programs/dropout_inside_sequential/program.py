"""The in-place layer is called by a `Sequential`, and has its flag from a keyword dict.

rule: inplace-module
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def mlp(widths, **dropout_options):
    layers = []
    for inputs, outputs in widths:
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(**dropout_options)]
    return nn.Sequential(*layers)


torch.manual_seed(0)
model = mlp([(6, 8), (8, 5)], p=0.2, inplace=True)
out = model(torch.randn(4, 6))  # overwrites
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
