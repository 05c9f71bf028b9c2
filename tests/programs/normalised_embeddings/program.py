"""Both embeddings are divided by their own norm.

rule: write-to-saved-input
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
image_encoder, text_encoder = nn.Linear(6, 4), nn.Linear(5, 4)
image, text = image_encoder(torch.randn(3, 6)), text_encoder(torch.randn(3, 5))
image /= image.norm(dim=-1, keepdim=True)  # overwrites
text /= text.norm(dim=-1, keepdim=True)  # overwrites
logits = image @ text.t()
F.cross_entropy(logits, torch.arange(3)).backward()
result = {
    "out": logits,
    "grads": parameters_to_vector(p.grad for m in (image_encoder, text_encoder) for p in m.parameters()),
}
