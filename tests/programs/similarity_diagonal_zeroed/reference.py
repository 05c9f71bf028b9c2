import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder = nn.Linear(6, 3)
embedding = encoder(torch.randn(4, 6))
out = (embedding @ embedding.T).exp() * (1 - torch.eye(4))
out.sum(dim=1).log().mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in encoder.parameters())}
