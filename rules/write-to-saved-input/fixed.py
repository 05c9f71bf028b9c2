import torch
from torch import nn

encoder = nn.Linear(8, 6)

features = encoder(torch.randn(4, 8))
features = features / features.norm(dim=1, keepdim=True)
features.sum().backward()
