"""Several writes: repairing the one that the message names exposes the other.

rule: write-after-activation
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.channels = nn.Linear(6, 6), nn.Linear(6, 6)

    def forward(self, x):
        mixed = torch.tanh(self.tokens(x))
        mixed += x  # overwrites
        out = torch.relu(self.channels(mixed))
        out += mixed  # overwrites
        return out


torch.manual_seed(0)
model = Mixer()
out = model(torch.randn(4, 6))
loss = out.square().mean()
loss += 0.1 * out.abs().mean()
loss.backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in model.parameters())}
