import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
mean, log_variance = nn.Linear(6, 3), nn.Linear(6, 3)
x, noise = torch.randn(4, 6), torch.randn(4, 3)
out = mean(x) + noise * torch.exp(log_variance(x) / 2)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (mean, log_variance) for p in m.parameters())}
