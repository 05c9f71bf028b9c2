import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
stem, top = nn.Linear(5, 5), nn.Linear(5, 5)
x = torch.randn(4, 5)
low = x + stem(x).relu()
out = torch.hstack([low, top(low)])
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (stem, top) for p in m.parameters())}
