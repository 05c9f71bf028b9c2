import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
lower, upper = nn.GRUCell(4, 4), nn.GRUCell(4, 4)
low = high = torch.zeros(5, 4)
for x in torch.randn(3, 5, 4):
    low = lower(x, low)
    high = upper(low, high)
out = torch.stack([low, high])
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (lower, upper) for p in m.parameters())}
