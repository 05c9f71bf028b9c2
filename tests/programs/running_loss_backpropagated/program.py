"""The loss that is backpropagated is never reset, so it holds every earlier graph.

rule: graph-carried-across-iterations
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss = torch.zeros(())
for _ in range(3):
    loss = loss + F.mse_loss(model(torch.randn(6, 4)), torch.randn(6, 1))
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()  # overwrites
result = {"weights": parameters_to_vector(model.parameters())}
