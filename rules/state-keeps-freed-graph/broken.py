import torch
from torch import nn

cell = nn.RNNCell(4, 8)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)

state = torch.zeros(2, 8)
for _ in range(3):
    state = cell(torch.randn(2, 4), state)  # overwrites
    optimizer.zero_grad()
    state.sum().backward()
    optimizer.step()
