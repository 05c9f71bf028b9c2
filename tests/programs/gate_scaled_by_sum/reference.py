import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
layer, boost = nn.Linear(6, 4), torch.randn(4)
out = torch.mul(layer(torch.randn(5, 6)).sigmoid(), boost.add(1))
out.sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in layer.parameters())}
