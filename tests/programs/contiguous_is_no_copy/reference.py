import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, head = nn.Linear(6, 5), nn.Linear(5, 2)
features = encoder(torch.randn(4, 6))
out = features / 4
(head(features).square().sum() + out.sum()).backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (encoder, head) for p in m.parameters())}
