import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
transition = nn.Linear(4, 4)
history = [torch.zeros(2, 4)]
for x in torch.randn(5, 2, 4)[1:]:
    history.append((transition(history[-1]) + x).tanh())
out = torch.stack(history)
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in transition.parameters())}
