import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(5, 4, bias=False), nn.BatchNorm1d(4), nn.Linear(4, 1))
real, fake = torch.randn(6, 5), torch.randn(6, 5)
loss = -(F.logsigmoid(network(real)) + F.logsigmoid(-network(fake))).mean()
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in network.parameters())}
