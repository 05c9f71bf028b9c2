import torch
from torch import nn

embedding = nn.Embedding(10, 4)
embedding.weight[0] = 0  # overwrites

embedding(torch.tensor([0, 1])).sum().backward()
