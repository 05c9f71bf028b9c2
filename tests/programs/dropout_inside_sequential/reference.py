import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
first, second = nn.Linear(6, 8), nn.Linear(8, 5)
hidden = F.dropout(first(torch.randn(4, 6)).relu(), 0.2)
out = F.dropout(second(hidden).relu(), 0.2)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (first, second) for p in m.parameters())}
