import torch
from torch import nn

embedding = nn.Embedding(10, 4)
with torch.no_grad():
    embedding.weight[0] = 0

embedding(torch.tensor([0, 1])).sum().backward()
