"""The prediction is clamped for a metric after the loss has saved it.

rule: write-to-saved-input
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


def peak_error(prediction, target):
    prediction.clamp_(0, 1)  # overwrites
    return (prediction - target).abs().max()


torch.manual_seed(0)
model = nn.Conv2d(1, 1, 3, padding=1)
noisy, clean = torch.randn(2, 1, 4, 4), torch.rand(2, 1, 4, 4)
restored = model(noisy)
loss = F.mse_loss(restored, clean)
metric = peak_error(restored, clean)
loss.backward()
result = {"loss": loss, "metric": metric, "grads": parameters_to_vector(p.grad for p in model.parameters())}
