import torch

history = torch.randn(5, 4)

history[1:] = history[:-1]  # overwrites
