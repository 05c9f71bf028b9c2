import torch
from torch import nn

model = nn.Linear(4, 1)

total = torch.zeros(())
for _ in range(3):
    total += model(torch.randn(4)).sum()
total.backward()
