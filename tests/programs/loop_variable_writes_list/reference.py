import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
heads = nn.ModuleList([nn.Linear(6, 3), nn.Linear(6, 3), nn.Linear(6, 3)])
x, prior = torch.randn(4, 6), torch.randn(3)
out = torch.stack([head(x) for head in heads]).sigmoid() + prior
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in heads.parameters())}
