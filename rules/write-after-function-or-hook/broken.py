import torch
from torch import nn

layer, activation = nn.Linear(4, 4), nn.ReLU(inplace=True)
layer.register_full_backward_hook(lambda module, inputs, outputs: None)

hidden = layer(torch.randn(3, 4, requires_grad=True))
activation(hidden).sum().backward()  # overwrites
