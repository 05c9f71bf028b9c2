import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
rnn, head = nn.GRU(3, 4), nn.Linear(4, 1)
start = None
for _ in range(3):
    output, _ = rnn(torch.randn(5, 2, 3), start)
    start = output[-1:].detach()
    descend(nn.ModuleList([rnn, head]), (head(output) - torch.randn(5, 2, 1)).square().mean())
result = {"weights": parameters_to_vector(p for m in (rnn, head) for p in m.parameters())}
