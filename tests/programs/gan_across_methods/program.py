"""Both updates get the same scores, and gradients are cleared only once, so the generator's loss leaks.

rule: step-before-backward
"""

import torch
from torch.nn.utils import parameters_to_vector
from trainer import Trainer

torch.manual_seed(0)
trainer = Trainer()
for _ in range(3):
    trainer.update(torch.randn(2, 1, 4, 4), torch.randn(2, 1, 4, 4))
result = {
    "generator": parameters_to_vector(trainer.generator.parameters()),
    "discriminator": parameters_to_vector(trainer.discriminator.parameters()),
}
