"""A masking helper overwrites the token ids that an embedding saved.

rule: write-through-view
"""

import torch
from masking import mask_tokens
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
table = nn.Embedding(10, 4)
ids = torch.tensor([[3, 5, 7], [2, 8, 1]])
plain = table(ids)
masked = table(mask_tokens(ids.cpu(), column=1))
loss = (plain * masked).sum()
loss.backward()
result = {"loss": loss, "grads": parameters_to_vector(p.grad for p in table.parameters())}
