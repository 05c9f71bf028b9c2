import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
scorer = nn.Linear(6, 5)
query, memory = torch.randn(3, 6), torch.randn(3, 5, 4)
out = torch.einsum("bt,btd->bd", scorer(query).softmax(dim=1), memory)[:, None]
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in scorer.parameters())}
