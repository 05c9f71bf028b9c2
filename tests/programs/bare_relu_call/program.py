"""Side effect: the result of the in-place relu is discarded, so dropping the flag would drop the relu.

rule: inplace-module
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, probe, head = nn.Linear(6, 5), nn.Linear(5, 1), nn.Linear(5, 2)
hidden = encoder(torch.randn(4, 6))
confidence = probe(hidden)
F.relu(hidden, inplace=True)  # overwrites
out = head(hidden) + confidence
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, probe, head) for p in m.parameters())}
