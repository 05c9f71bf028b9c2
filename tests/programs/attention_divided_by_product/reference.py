import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
query = nn.Linear(6, 6)
tokens = torch.randn(2, 5, 6)
weights = torch.einsum("bid,bjd->bij", query(tokens), tokens).softmax(dim=2)
out = torch.bmm(weights / 1.4, tokens)
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in query.parameters())}
