import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Linear(6, 1)
loss = F.binary_cross_entropy_with_logits(model(torch.randn(4, 6))[:, 0], torch.tensor([0.0, 1.0, 1.0, 0.0]))
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in model.parameters())}
