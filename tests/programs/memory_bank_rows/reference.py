import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
encoder, bank = nn.Linear(5, 4), torch.randn(6, 4)
for rows in ([0, 1], [2, 3], [4, 5]):
    embedding = encoder(torch.randn(2, 5))
    descend(encoder, F.cross_entropy(embedding @ bank.T, torch.tensor(rows)))
    bank[rows] = embedding.detach()
result = {"weights": parameters_to_vector(encoder.parameters()), "bank": bank}
