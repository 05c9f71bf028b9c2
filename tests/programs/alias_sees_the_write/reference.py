import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 6), nn.Linear(6, 2)
x = torch.randn(4, 6)
summed = encoder(x).relu() + x
out = head(summed) + summed.mean()
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
