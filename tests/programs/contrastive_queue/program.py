"""The queue is detached, which makes no copy, and refilled before the backward pass.

rule: buffer-update
"""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(5, 4)
        self.register_buffer("queue", torch.randn(4, 6))
        self.position = 0

    @torch.no_grad()
    def enqueue(self, keys):
        self.queue[:, self.position : self.position + 2] = keys.t()  # overwrites
        self.position = (self.position + 2) % 6

    def forward(self, x):
        query = self.encoder(x)
        logits = torch.einsum("nc,ck->nk", query, self.queue.detach())
        self.enqueue(query)
        return logits.logsumexp(dim=1).mean()


torch.manual_seed(0)
model = Contrast()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(2, 5)).backward()
    optimizer.step()
result = {"weights": parameters_to_vector(model.parameters()), "queue": model.queue}
