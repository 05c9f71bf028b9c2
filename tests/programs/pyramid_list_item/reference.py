import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
fine, coarse, probe = nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1), nn.Conv2d(2, 1, 1)
low, high = fine(torch.randn(1, 2, 4, 4)), coarse(torch.randn(1, 2, 2, 2))
out = low + high.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
(out.square().mean() + probe(low).mean()).backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (fine, coarse, probe) for p in m.parameters())}
