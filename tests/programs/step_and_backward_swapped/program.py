"""One optimizer, whose step comes before the backward pass; the second iteration fails.

rule: step-before-backward
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    loss = F.mse_loss(model(torch.randn(6, 4)), torch.randn(6, 1))
    optimizer.step()  # overwrites
    optimizer.zero_grad()
    loss.backward()
result = {"model": parameters_to_vector(model.parameters())}
