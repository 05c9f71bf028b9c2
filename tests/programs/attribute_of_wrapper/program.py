"""The activation's output travels in an attribute of a plain object.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Sparse:
    def __init__(self, features):
        self.features = features


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.output = nn.Sequential(nn.Linear(6, 6), nn.ReLU())

    def forward(self, voxels):
        voxels.features = self.output(voxels.features)
        return voxels


torch.manual_seed(0)
layers = nn.ModuleList([Attention(), Attention()])
voxels = Sparse(torch.randn(7, 6))
for layer in layers:
    identity = voxels.features
    voxels = layer(voxels)
    voxels.features += identity  # overwrites
voxels.features.square().mean().backward()
result = {"out": voxels.features, "grads": parameters_to_vector(p.grad for p in layers.parameters())}
