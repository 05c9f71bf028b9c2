import torch
from torch import nn

token = nn.Parameter(torch.zeros(1, 4))

tokens = token.tanh().expand(3, 4).clone()
tokens += torch.randn(3, 4)
tokens.sum().backward()
