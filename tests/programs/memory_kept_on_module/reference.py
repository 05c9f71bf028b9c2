import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
read, recur = nn.Linear(3, 4), nn.Linear(4, 4)
memory = torch.zeros(2, 4)
for _ in range(3):
    memory = (read(torch.randn(2, 3)) + recur(memory.detach())).tanh()
    descend(nn.ModuleList([read, recur]), (memory - torch.randn(2, 4)).square().mean())
result = {"weights": parameters_to_vector(p for m in (read, recur) for p in m.parameters())}
