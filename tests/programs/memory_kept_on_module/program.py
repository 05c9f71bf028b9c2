"""The module keeps its state in an attribute between calls.

rule: graph-carried-across-iterations
"""

import torch
import torch.nn.functional as F
from torch.nn.utils import parameters_to_vector
from tracker import Tracker

torch.manual_seed(0)
model = Tracker()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    loss = F.mse_loss(model(torch.randn(2, 3)), torch.randn(2, 4))
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()  # overwrites
result = {"weights": parameters_to_vector(model.parameters())}
