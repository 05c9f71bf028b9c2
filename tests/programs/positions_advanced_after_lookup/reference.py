import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
table = nn.Embedding(8, 4)
loss = (table.weight[:3] * table.weight[1:4]).sum() / 2
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in table.parameters())}
