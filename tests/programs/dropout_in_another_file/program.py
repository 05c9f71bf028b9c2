"""An in-place dropout gets a view of another module's ReLU output; the in-place ReLU is harmless.

rule: inplace-module
"""

import torch
from heads import Classifier
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(0)
backbone = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(inplace=True), nn.Conv2d(2, 4, 3), nn.ReLU())
classifier = Classifier(4, dropout=0.3)
out = classifier(backbone(torch.randn(6, 1, 5, 5)))
out.square().sum().backward()
result = {"out": out, "grads": parameters_to_vector(p.grad for m in (backbone, classifier) for p in m.parameters())}
