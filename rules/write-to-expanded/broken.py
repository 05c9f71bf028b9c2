import torch
from torch import nn

token = nn.Parameter(torch.zeros(1, 4))

tokens = (token + 1).expand(3, 4)
tokens += torch.randn(3, 4)  # overwrites
tokens.sum().backward()
