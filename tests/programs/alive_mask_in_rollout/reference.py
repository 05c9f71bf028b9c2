import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Linear(4, 1)
observations = torch.randn(4, 6, 4)
alive = torch.cat([torch.ones(1, 6), (observations[:-1, :, 0] > -0.5).float().cumprod(dim=0)])
out = (model(observations)[..., 0] * alive).sum(dim=0)
out.sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
