"""A module clamps its parameter on every call, and is called twice before one backward pass.

rule: parameter-update
"""

import torch
import torch.nn.functional as F
from torch import nn


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(5, 3)
        self.temperature = nn.Parameter(torch.tensor(0.9))

    def forward(self, x):
        with torch.no_grad():
            self.temperature.clamp_(0.01, 0.5)  # overwrites
        return self.project(x) / self.temperature


torch.manual_seed(0)
model = Scorer()
loss = F.mse_loss(model(torch.randn(4, 5)), model(torch.randn(4, 5)))
loss.backward()
result = {"loss": loss, "temperature": model.temperature.grad, "grads": model.project.weight.grad}
