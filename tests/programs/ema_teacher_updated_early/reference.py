"""The loss uses the teacher from before the average."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def descend(network, loss):
    """One SGD step on this loss's gradient for this network alone."""
    loss.backward(inputs=list(network.parameters()))
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.zero_grad()


torch.manual_seed(0)
student, teacher = nn.Linear(4, 4), nn.Linear(4, 4)
for _ in range(3):
    x = torch.randn(6, 4)
    average = {name: 0.8 * teacher.state_dict()[name] + 0.2 * value for name, value in student.state_dict().items()}
    descend(student, (teacher(student(x)) - x).square().mean())
    teacher.load_state_dict(average)
result = {"student": parameters_to_vector(student.parameters()), "teacher": parameters_to_vector(teacher.parameters())}
