import torch
from torch import nn


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.read, self.recur = nn.Linear(3, 4), nn.Linear(4, 4)
        self.memory = torch.zeros(2, 4)

    def forward(self, x):
        self.memory = torch.tanh(self.read(x) + self.recur(self.memory))
        return self.memory
