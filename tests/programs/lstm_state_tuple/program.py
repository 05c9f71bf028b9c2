"""The carried state is a tuple, which has no `detach`.

rule: graph-carried-across-iterations
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
cell = nn.LSTMCell(3, 4)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = (torch.zeros(2, 4), torch.zeros(2, 4))
for _ in range(3):
    loss = 0
    for x in torch.randn(2, 2, 3):
        state = cell(x, state)
        loss += (state[0] - 1).square().mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()  # overwrites
result = {"weights": parameters_to_vector(cell.parameters())}
