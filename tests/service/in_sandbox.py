"""Functions for the sandbox's child, which imports this module by name."""

import os
import sys
from pathlib import Path

counter = []


def count_calls():
    counter.append(1)
    return len(counter)


def spin():
    return sum(range(10**15))  # in C, where no Python signal handler gets a turn


def allocate(megabytes):
    return len(bytearray(megabytes << 20))


def own_environment():
    return dict(os.environ)


def can_see_parents_counter():
    return bool(counter)


def torch_is_loaded():
    return sys.modules.get("torch") is not None


def gradient():
    import torch

    x = torch.ones(2, requires_grad=True)
    (3 * x).sum().backward()
    return x.grad.tolist()


def not_plain_data():
    return Path("anything")
