import torch
from torch import nn

pointer = nn.Linear(8, 5)

scores = pointer(torch.randn(2, 8))
visited = torch.zeros(2, 5, dtype=torch.bool)
loss = 0
for city in range(3):
    log_probs = scores.masked_fill(visited, -1e9).log_softmax(dim=1)
    loss = loss - log_probs[:, city].mean()
    visited[:, city] = True  # overwrites
loss.backward()
