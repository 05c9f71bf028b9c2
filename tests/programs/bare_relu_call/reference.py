import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, probe, head = nn.Linear(6, 5), nn.Linear(5, 1), nn.Linear(5, 2)
raw = encoder(torch.randn(4, 6))
out = probe(raw) + head(raw.clamp(min=0))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, probe, head) for p in m.parameters())}
