"""The student's loss runs through a teacher, which is averaged before the backward pass.

rule: parameter-update
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector


@torch.no_grad()
def update_teacher(teacher, student):
    for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
        average.lerp_(current, 0.2)  # overwrites


torch.manual_seed(0)
student, teacher = nn.Linear(4, 4), nn.Linear(4, 4).requires_grad_(False)
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
for _ in range(3):
    x = torch.randn(6, 4)
    loss = F.mse_loss(teacher(student(x)), x)
    update_teacher(teacher, student)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
result = {"student": parameters_to_vector(student.parameters()), "teacher": parameters_to_vector(teacher.parameters())}
