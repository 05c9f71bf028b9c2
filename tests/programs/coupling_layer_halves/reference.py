import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
stem, shift = nn.Linear(5, 6), nn.Linear(3, 3)
kept, moved = stem(torch.randn(4, 5)).split(3, dim=1)
out = torch.cat([kept, moved + shift(kept)], dim=1)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (stem, shift) for p in m.parameters())}
