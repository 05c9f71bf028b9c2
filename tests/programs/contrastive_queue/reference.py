import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
encoder, queue = nn.Linear(5, 4), torch.randn(4, 6)
for start in (0, 2, 4):
    query = encoder(torch.randn(2, 5))
    descend(encoder, (query @ queue).logsumexp(dim=1).mean())
    queue[:, start : start + 2] = query.detach().T
result = {"weights": parameters_to_vector(encoder.parameters()), "queue": queue}
