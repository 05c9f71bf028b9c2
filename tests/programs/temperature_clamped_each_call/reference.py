import torch
from torch import nn

torch.manual_seed(0)
project, temperature = nn.Linear(5, 3), torch.tensor(0.5, requires_grad=True)
loss = ((project(torch.randn(4, 5)) - project(torch.randn(4, 5))) / temperature).square().mean()
loss.backward()
result = {"loss": loss, "temperature": temperature.grad, "grads": project.weight.grad}
