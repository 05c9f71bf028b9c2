import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
first, second = nn.Linear(6, 6), nn.Linear(6, 6)
x = torch.randn(4, 6)
out = second(first(x).relu() + x).relu() + 0.5
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (first, second) for p in m.parameters())}
