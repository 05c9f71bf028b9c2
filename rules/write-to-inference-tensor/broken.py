import torch
from torch import nn

model = nn.Linear(4, 4)

with torch.inference_mode():
    boxes = model(torch.randn(3, 4))
boxes[:, 0] *= 2  # overwrites
