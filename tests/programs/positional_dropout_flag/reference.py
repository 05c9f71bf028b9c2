import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
hidden, scores = nn.Linear(6, 8), nn.Linear(8, 2)
out = scores(F.dropout(hidden(torch.randn(4, 6)).relu(), 0.25))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (hidden, scores) for p in m.parameters())}
