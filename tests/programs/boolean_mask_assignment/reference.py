import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Linear(6, 5)
x = torch.randn(4, 6)
dense = model(x * (x >= -1)).softmax(dim=1)
out = dense * (dense >= 0.15)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
