"""A greedy tour visits the cities in the order of their scores."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
pointer = nn.Linear(6, 5)
ranked = pointer(torch.randn(3, 6)).sort(dim=1, descending=True).values
loss = sum((ranked[:, step] - ranked[:, step:].logsumexp(dim=1)).sum() for step in range(4))
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in pointer.parameters())}
