"""Two augmented views go through one distributed model with batch norm.

rule: ddp-buffer-broadcast
"""

import torch
import torch.nn.functional as F
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
encoder = nn.Sequential(nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3), nn.Flatten())
model = DistributedDataParallel(encoder)
images = torch.randn(4, 1, 4, 4)
anchor = model(images)
mirrored = model(images.flip(3))  # overwrites
loss = F.mse_loss(anchor, mirrored)
loss.backward()
distributed.destroy_process_group()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in encoder.parameters())}
