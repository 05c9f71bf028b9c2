import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 4), nn.Linear(4, 2)
out = head(encoder(torch.randn(5, 6)).relu() + torch.arange(4) / 3)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
