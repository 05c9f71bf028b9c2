"""A distributed discriminator scores real and fake samples; its constructor spells out the default.

rule: ddp-buffer-broadcast
"""

import torch
import torch.nn.functional as F
from torch import distributed, nn
from torch.nn.utils import parameters_to_vector


def discriminator_loss(discriminator, real, fake):
    real_loss = F.softplus(-discriminator(real)).mean()
    fake_loss = F.softplus(discriminator(fake)).mean()  # overwrites
    return real_loss + fake_loss


torch.manual_seed(0)
distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
network = nn.Sequential(nn.Linear(5, 4, bias=False), nn.BatchNorm1d(4), nn.Linear(4, 1))
discriminator = nn.parallel.DistributedDataParallel(network, broadcast_buffers=True)
loss = discriminator_loss(discriminator, torch.randn(6, 5), torch.randn(6, 5))
loss.backward()
distributed.destroy_process_group()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in network.parameters())}
