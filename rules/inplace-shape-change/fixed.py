import torch
from torch import nn

encoder, scorer = nn.Linear(8, 6), nn.Linear(6, 1)

features = encoder(torch.randn(4, 8))
scores = scorer(features)
features = features.unsqueeze(1)
(scores.sum() + features.mean()).backward()
