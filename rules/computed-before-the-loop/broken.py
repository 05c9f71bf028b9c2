import torch
from torch import nn

scale = nn.Parameter(torch.zeros(4))
optimizer = torch.optim.SGD([scale], lr=0.1)

factor = scale.exp()  # overwrites
for _ in range(3):
    optimizer.zero_grad()
    (torch.randn(4) * factor).sum().backward()
    optimizer.step()
