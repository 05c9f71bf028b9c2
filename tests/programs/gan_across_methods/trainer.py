import torch
import torch.nn.functional as F
from torch import nn


class Trainer:
    def __init__(self):
        self.generator = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(inplace=True), nn.Conv2d(2, 1, 1))
        self.discriminator = nn.Conv2d(1, 1, 3)
        self.optimizer_g = torch.optim.SGD(self.generator.parameters(), lr=0.1)
        self.optimizer_d = torch.optim.SGD(self.discriminator.parameters(), lr=0.1)

    def update_generator(self, fake_scores):
        loss = F.softplus(-fake_scores).mean()
        loss.backward(retain_graph=True)
        self.optimizer_g.step()  # overwrites

    def update_discriminator(self, fake_scores, real_scores):
        loss = F.softplus(fake_scores).mean() + F.softplus(-real_scores).mean()
        loss.backward()
        self.optimizer_d.step()

    def update(self, photo, painting):
        self.optimizer_g.zero_grad()
        self.optimizer_d.zero_grad()
        stylised = self.generator(photo)
        fake_scores = self.discriminator(stylised)
        self.update_generator(fake_scores)
        self.update_discriminator(fake_scores, self.discriminator(painting))
