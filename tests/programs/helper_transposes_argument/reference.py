import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder = nn.Conv1d(2, 3, 1)
sequence = encoder(torch.randn(4, 2, 5))
out = sequence[:, 0]
(out.sum() + sequence.square().mean()).backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in encoder.parameters())}
