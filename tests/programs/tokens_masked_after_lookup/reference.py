import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
table = nn.Embedding(10, 4)
loss = (table(torch.tensor([[3, 5, 7], [2, 8, 1]])) * table(torch.tensor([[3, 9, 7], [2, 9, 1]]))).sum()
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in table.parameters())}
