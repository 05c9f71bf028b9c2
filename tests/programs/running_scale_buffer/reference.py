import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
layer, scale = nn.Linear(5, 4), torch.ones(4)
for _ in range(3):
    hidden = layer(torch.randn(6, 5))
    descend(layer, (hidden / scale).square().mean())
    scale = 0.7 * scale + 0.3 * hidden.detach().abs().mean(dim=0)
result = {"weights": parameters_to_vector(layer.parameters()), "scale": scale}
