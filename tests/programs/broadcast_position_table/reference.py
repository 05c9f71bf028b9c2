import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
project, table = nn.Linear(3, 6), torch.randn(1, 5, 6).requires_grad_()
out = table.expand(2, 5, 6) + project(torch.randn(2, 5, 3)).tanh()
out.square().sum().backward()
result = {"out": out, "table": table.grad, "grads": parameters_to_vector(p.grad for p in project.parameters())}
