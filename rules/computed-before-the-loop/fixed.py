import torch
from torch import nn

scale = nn.Parameter(torch.zeros(4))
optimizer = torch.optim.SGD([scale], lr=0.1)

for _ in range(3):
    factor = scale.exp()
    optimizer.zero_grad()
    (torch.randn(4) * factor).sum().backward()
    optimizer.step()
