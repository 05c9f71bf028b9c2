import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
conv = nn.Conv2d(2, 3, 1)
out = conv(torch.randn(2, 2, 4, 4)).tanh() - torch.tensor([0.48, 0.45, 0.40])[:, None, None]
out.square().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in conv.parameters())}
