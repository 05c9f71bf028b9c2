import torch
from torch import nn


class Head(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.dropout = nn.Dropout(0.2, inplace=True)
        self.scores = nn.Linear(width, classes)

    def forward(self, x):
        x = torch.relu(self.hidden(x))
        x = self.dropout(x)  # overwrites
        return self.scores(x)


Head(8, 3)(torch.randn(4, 8)).sum().backward()
