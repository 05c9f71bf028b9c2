"""The training loop refreshes rows of a memory bank between the loss and its backward pass.

rule: buffer-update
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


class Bank(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("features", torch.randn(6, 4))

    def forward(self, embedding):
        return F.linear(embedding, self.features)

    def refresh(self, index, embedding):
        self.features.index_copy_(0, index, embedding.detach())  # overwrites


torch.manual_seed(0)
encoder, bank = nn.Linear(5, 4), Bank()
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1)
for index in torch.arange(6).view(3, 2):
    embedding = encoder(torch.randn(2, 5))
    loss = F.cross_entropy(bank(embedding), index)
    bank.refresh(index, embedding)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
result = {"weights": parameters_to_vector(encoder.parameters()), "bank": bank.features}
