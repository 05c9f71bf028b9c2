"""Truncated backpropagation without the truncation.

rule: graph-carried-across-iterations
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
rnn, head = nn.GRU(3, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*rnn.parameters(), *head.parameters()], lr=0.1)
hidden = torch.zeros(1, 2, 4)
for _ in range(3):
    output, hidden = rnn(torch.randn(5, 2, 3), hidden)
    loss = F.mse_loss(head(output), torch.randn(5, 2, 1))
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()  # overwrites
result = {"weights": parameters_to_vector(p for m in (rnn, head) for p in m.parameters())}
