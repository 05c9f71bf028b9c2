import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
encoder = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6))
model = DistributedDataParallel(encoder)

first = model(torch.randn(4, 8))
second = model(torch.randn(4, 8))  # overwrites
(first * second).sum().backward()
distributed.destroy_process_group()
