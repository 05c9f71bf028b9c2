import torch
from torch import nn

projection = nn.Linear(4, 8)

query, key = projection(torch.randn(3, 4)).chunk(2, dim=-1)
query *= 0.5  # overwrites
(query * key).sum().backward()
