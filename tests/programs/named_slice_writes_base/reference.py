import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
decoder = nn.Linear(6, 4)
out = decoder(torch.randn(5, 6)).tanh() * torch.tensor([10, 10, 10, 1])
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in decoder.parameters())}
