import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
conv, head = nn.Conv2d(1, 2, 3), nn.Linear(8, 3)
out = head(conv(torch.randn(5, 1, 4, 4)).tanh().flatten(1) / 2)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (conv, head) for p in m.parameters())}
