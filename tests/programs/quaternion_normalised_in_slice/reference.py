import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
regressor = nn.Linear(6, 7)
position, rotation = regressor(torch.randn(4, 6)).split([3, 4], dim=1)
out = torch.cat([position, rotation / rotation.norm(dim=1, keepdim=True)], dim=1)
F.mse_loss(out, torch.randn(4, 7)).backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for p in regressor.parameters())}
