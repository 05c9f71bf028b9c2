import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 8), nn.Linear(8, 2)
hidden = encoder(torch.randn(4, 6)).tanh()
out = head(torch.where(hidden > 0, hidden, hidden / 5))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
