import torch


def subtract_mean(batch):
    mean = torch.tensor([0.48, 0.45, 0.40]).view(1, 3, 1, 1)
    batch -= mean  # overwrites
