import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
first, second, norm = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3)
x = torch.randn(2, 3, 5, 5)
middle = x + first(x).clamp(min=0)
out = middle + norm(second(middle))
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (first, second, norm) for p in m.parameters())}
