import torch
from torch import nn

layer = nn.Linear(4, 4)

with torch.no_grad():
    row = layer.weight[0]
    row.mul_(0.5)
