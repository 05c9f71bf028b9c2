import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
scorer = nn.Linear(6, 5)
keep = torch.arange(5) < 3
out = torch.where(keep, scorer(torch.randn(4, 6)), -3.0).softmax(dim=1) * keep
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in scorer.parameters())}
