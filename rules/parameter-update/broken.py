import torch
from torch import nn

encoder, critic = nn.Linear(4, 8), nn.Linear(8, 1)

loss = critic(encoder(torch.randn(5, 4))).mean()
with torch.no_grad():
    critic.weight.clamp_(-0.01, 0.01)  # overwrites
loss.backward()
