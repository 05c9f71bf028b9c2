import torch
from torch import nn

teacher, student = nn.Linear(4, 4), nn.Linear(4, 1)

with torch.inference_mode():
    features = teacher(torch.randn(3, 4))
student(features).sum().backward()  # overwrites
