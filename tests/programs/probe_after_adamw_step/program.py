"""A linear probe trains on features of an encoder that AdamW, which writes twice, has stepped.

rule: step-before-backward
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
encoder, probe = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 5)), nn.Linear(5, 2)
encoder_optimizer = torch.optim.AdamW(encoder.parameters(), lr=0.05)
probe_optimizer = torch.optim.SGD(probe.parameters(), lr=0.1)
for _ in range(3):
    x, labels = torch.randn(6, 5), torch.randint(2, (6,))
    features = encoder(x)
    encoder_optimizer.zero_grad()
    F.mse_loss(features, x).backward(retain_graph=True)
    encoder_optimizer.step()  # overwrites

    probe_optimizer.zero_grad()
    F.cross_entropy(probe(features), labels).backward()
    probe_optimizer.step()
result = {"encoder": parameters_to_vector(encoder.parameters()), "probe": parameters_to_vector(probe.parameters())}
