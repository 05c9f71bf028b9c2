import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
tokens, channels = nn.Linear(6, 6), nn.Linear(6, 6)
x = torch.randn(4, 6)
middle = x + tokens(x).tanh()
out = middle + channels(middle).relu()
(out.square() + out.abs() / 10).mean().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (tokens, channels) for p in m.parameters())}
