"""The write goes through `diagonal()`.

rule: write-through-view
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder = nn.Linear(6, 3)
embedding = encoder(torch.randn(4, 6))
similarity = torch.exp(embedding @ embedding.t())
similarity.diagonal().zero_()  # overwrites
similarity.sum(dim=1).log().mean().backward()
result = {"out": similarity, "grads": parameters_to_vector(p.grad for p in encoder.parameters())}
