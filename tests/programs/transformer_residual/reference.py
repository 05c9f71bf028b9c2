import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
table, norm, up, down = nn.Embedding(10, 6), nn.LayerNorm(6), nn.Linear(6, 8), nn.Linear(8, 6)
tokens = table(torch.tensor([[1, 4, 2], [7, 0, 3]]))
out = tokens + down(F.gelu(up(norm(tokens))))
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (table, norm, up, down) for p in m.parameters())}
