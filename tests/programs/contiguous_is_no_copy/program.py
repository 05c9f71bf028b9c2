"""`contiguous()` and `float()` return the same tensor here, so the write reaches the saved one.

rule: write-to-saved-input
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 5), nn.Linear(5, 2)
features = encoder(torch.randn(4, 6))
logits = head(features)
scaled = features.contiguous().float()
scaled *= 0.25  # overwrites
(logits.square().sum() + scaled.sum()).backward()
result = {"out": scaled, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
