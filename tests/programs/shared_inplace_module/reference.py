import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
first, second, side = nn.Linear(6, 5), nn.Linear(5, 5), nn.Linear(5, 5)
hidden = second(first(torch.randn(4, 6)).relu())
out = side(hidden) + hidden.relu()
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (first, second, side) for p in m.parameters())}
