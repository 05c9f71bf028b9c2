import torch
from torch import nn

body, first, second = nn.Linear(4, 8), nn.Linear(8, 1), nn.Linear(8, 1)

features = body(torch.randn(2, 4))
first(features).sum().backward()
second(features).sum().backward()  # overwrites
