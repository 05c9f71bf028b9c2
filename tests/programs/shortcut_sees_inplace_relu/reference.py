import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
stem, body = nn.Linear(6, 5), nn.Linear(5, 5)
rectified = stem(torch.randn(4, 6)).tanh().relu()
out = rectified + body(rectified)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (stem, body) for p in m.parameters())}
