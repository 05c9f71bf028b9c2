import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
head = nn.Linear(6, 4)
grid, anchors = torch.randn(5, 2), torch.rand(5, 2)
centre, size = head(torch.randn(5, 6)).sigmoid().chunk(2, dim=1)
out = torch.cat([centre + grid, size * anchors], dim=1)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in head.parameters())}
