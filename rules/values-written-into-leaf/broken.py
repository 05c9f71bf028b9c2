import torch
from torch import nn

model = nn.Linear(4, 1)

total = torch.zeros((), requires_grad=True)
for _ in range(3):
    total += model(torch.randn(4)).sum()  # overwrites
total.backward()
