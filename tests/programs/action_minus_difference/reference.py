import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
hidden, head = nn.Linear(6, 8), nn.Linear(8, 2)
state, trim, drift = torch.randn(5, 6), torch.randn(2), torch.randn(2)
out = head(hidden(state).relu()).tanh() - trim + drift
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (hidden, head) for p in m.parameters())}
