"""The statement saves the very slice that it assigns, so a clone of the whole tensor before it does not help.

rule: write-through-view
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
regressor = nn.Linear(6, 7)
pose = regressor(torch.randn(4, 6))
pose[:, 3:] = F.normalize(pose[:, 3:], dim=1)  # overwrites
F.mse_loss(pose, torch.randn(4, 7)).backward()
result = {"out": pose, "grads": parameters_to_vector(p.grad for p in regressor.parameters())}
