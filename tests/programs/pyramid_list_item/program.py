"""`+=` on a list's item, which looks like a tensor's item and is not.

rule: write-to-saved-input
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
lateral = nn.ModuleList([nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1)])
probe = nn.Conv2d(2, 1, 1)
levels = [lateral[0](torch.randn(1, 2, 4, 4)), lateral[1](torch.randn(1, 2, 2, 2))]
auxiliary = probe(levels[0])
levels[0] += F.interpolate(levels[1], scale_factor=2)  # overwrites
(levels[0].square().mean() + auxiliary.mean()).backward()
result = {"out": levels[0], "grads": parameters_to_vector(p.grad for m in (lateral, probe) for p in m.parameters())}
