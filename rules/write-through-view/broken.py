import torch
from torch import nn

regressor = nn.Linear(8, 4)

boxes = regressor(torch.randn(5, 8))
penalty = boxes.abs().mean()
boxes[:, :2] = boxes[:, :2] + 0.5  # overwrites
(boxes.sum() + penalty).backward()
