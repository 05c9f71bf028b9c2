import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
images, texts = nn.Linear(6, 4), nn.Linear(5, 4)
out = F.normalize(images(torch.randn(3, 6))) @ F.normalize(texts(torch.randn(3, 5))).T
out.log_softmax(dim=1).diagonal().mean().neg().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (images, texts) for p in m.parameters())}
