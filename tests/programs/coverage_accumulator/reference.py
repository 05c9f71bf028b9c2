import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
feedback = nn.Linear(5, 5)
attended = [torch.zeros(2, 5)]
for energy in torch.randn(3, 2, 5):
    attended.append((feedback(sum(attended)) + energy).softmax(dim=1))
out = sum(attended)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in feedback.parameters())}
