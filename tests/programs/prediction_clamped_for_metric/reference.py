import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
model = nn.Conv2d(1, 1, 3, padding=1)
noisy, clean = torch.randn(2, 1, 4, 4), torch.rand(2, 1, 4, 4)
restored = model(noisy)
loss = (restored - clean).square().mean()
loss.backward()
result = {
    "loss": loss,
    "metric": (restored.clip(0, 1) - clean).abs().max(),
    "grads": parameters_to_vector(p.grad for p in model.parameters()),
}
