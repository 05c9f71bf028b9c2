import torch
from torch import nn


class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(8, 6)
        self.register_buffer("queue", torch.randn(6, 16))

    def forward(self, x):
        query = self.encoder(x)
        logits = query @ self.queue.clone()
        with torch.no_grad():
            self.queue[:, :4] = query.t()
        return logits


Contrast()(torch.randn(4, 8)).logsumexp(dim=1).mean().backward()
