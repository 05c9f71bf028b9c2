import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
conv, norm = nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3)
images = torch.randn(4, 1, 4, 4)
loss = (norm(conv(images)) - norm(conv(images.flip(3)))).square().mean()
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for m in (conv, norm) for p in m.parameters())}
