"""Two slices of a sigmoid's output are written; one clone serves both.

rule: write-through-view
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
head = nn.Linear(6, 4)
grid, anchors = torch.randn(5, 2), torch.rand(5, 2)
boxes = head(torch.randn(5, 6)).sigmoid()
boxes[..., :2] += grid  # overwrites
boxes[..., 2:] *= anchors  # overwrites
boxes.square().sum().backward()
result = {"out": boxes, "grads": parameters_to_vector(p.grad for p in head.parameters())}
