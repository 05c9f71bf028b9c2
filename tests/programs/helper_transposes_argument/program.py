"""Alias: a helper transposes its argument, and the caller relies on the new shape.

rule: inplace-shape-change
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def to_time_major(sequence):
    sequence.transpose_(0, 1)  # overwrites


torch.manual_seed(0)
encoder = nn.Conv1d(2, 3, 1)
sequence = encoder(torch.randn(4, 2, 5))
energy = sequence.pow(2).mean()
to_time_major(sequence)
out = sequence[0]
(out.sum() + energy).backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in encoder.parameters())}
