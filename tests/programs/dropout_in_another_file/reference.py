import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
first, second, scores = nn.Conv2d(1, 2, 3), nn.Conv2d(2, 4, 3), nn.Linear(4, 3)
features = second(first(torch.randn(6, 1, 5, 5)).relu()).relu().flatten(1)
out = scores(F.dropout(features, 0.3))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (first, second, scores) for p in m.parameters())}
