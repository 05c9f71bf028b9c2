"""The other errors, with each expected line marked by its verb. Python 3.6 syntax and no pytest, as in `cases.py`."""

import importlib.util
import inspect
import os
import sys

import torch
from torch import nn

CASES = {}
VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])


def case(error, since=(1, 9)):
    def register(function):
        if since <= VERSION:
            CASES[function.__name__] = function, error
        return function

    return register


def leaf(*shape):
    return torch.randn(*shape, requires_grad=True)


@case("second-backward")
def hidden_state():
    cell, hidden = nn.Linear(3, 3), torch.zeros(3)
    for _ in range(2):
        mixed = cell(hidden)  # joined
        hidden = mixed.tanh()  # computed carried
        hidden.sum().backward()  # freed


@case("second-backward")
def state_kept_only_after_many_steps():
    cell, hidden = nn.Linear(3, 3), torch.zeros(3)
    for step in range(30):
        mixed = cell(hidden.detach() if step < 20 else hidden)  # joined
        hidden = mixed.tanh()  # computed carried
        hidden.sum().backward()  # freed


@case("second-backward")
def fakes_shared_with_one_of_two_earlier_passes():
    generator, critic = nn.Linear(3, 3), nn.Linear(3, 1)
    fake = generator(torch.ones(3)).tanh()  # computed shared
    critic(torch.ones(3)).sum().backward()
    critic(fake).sum().backward()  # freed
    critic(torch.zeros(3)).sum().backward()
    score = critic(fake)  # joined
    score.exp().sum().backward()


@case("second-backward")
def two_heads_after_a_pass_that_retains():
    trunk = leaf(3).exp()  # computed
    shifted = trunk + 1  # shared
    one = shifted.sin().sum()
    other = shifted.cos()  # joined
    one.backward(retain_graph=True)
    one.backward()  # freed
    other.exp().sum().backward()


@case("second-backward")
def grad_then_backward():
    x = leaf(3)
    loss = x.exp().sum()  # computed shared
    torch.autograd.grad(loss, x)  # freed
    loss.backward()


@case("leaf-write")
def row_of_a_parameter():
    nn.Linear(2, 2)
    layer = nn.Linear(2, 2)  # made
    layer.double()
    layer.weight[0] = 0  # changed


@case("leaf-write")
def accumulator():
    total = torch.zeros(3, requires_grad=True)  # made
    term = leaf(3).exp()
    total += term  # changed


@case("leaf-write")
def leaf_by_a_later_call():
    x = torch.zeros(3)
    x.requires_grad_()  # made
    nn.ReLU(inplace=True)(x)  # changed


@case("view-write")
def piece_of_one_of_two_splits():
    both = leaf(4) * 2
    query, _ = both.chunk(2)  # made
    _rows = both.unbind()
    query *= 2  # changed


@case("view-write", since=(1, 10))
def base_written_before_the_piece_is_read():
    both = leaf(4) * 2
    query, _ = both.chunk(2)  # made
    both.mul_(2)  # changed
    query.exp()  # used


@case("view-write")
def view_from_no_grad():
    whole = leaf(4) * 2
    with torch.no_grad():
        part = whole[:2]  # made
    part.mul_(2)  # changed


@case("view-write", since=(1, 10))
def after_a_full_backward_hook():
    layer = nn.Linear(2, 2)
    layer.register_full_backward_hook(lambda *_: None)
    out = layer(leaf(1, 2))  # made
    out += 1  # changed


@case("inference-tensor", since=(1, 10))
def features_from_inference_mode():
    with torch.inference_mode():
        features = torch.ones(2, 3) * 2  # made
    first = features[0]
    nn.Linear(3, 1)(first)  # used


@case("inference-tensor", since=(1, 10))
def inference_result_rescaled():
    with torch.inference_mode():
        total = torch.ones(3)  # made
        total += 1
    total /= 2  # changed


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale)
        return x * x


@case("inference-tensor", since=(2, 0))
def saved_by_a_custom_function():
    with torch.inference_mode():
        scale = torch.ones(3)  # made
    Square.apply(leaf(3), scale)  # used


@case("overlapping-write")
def expanded():
    row = torch.zeros(1, 3)
    grid = row.expand(4, 3)  # made
    grid += 1  # changed


@case("overlapping-write", since=(2, 13))
def masked_write_that_fails_in_backward():
    grid = (leaf(1, 3) * 2).expand(4, 3)  # made
    grid[torch.ones(4, 3) > 0] = 1.0  # changed
    grid.sum().backward()


@case("overlapping-write")
def shifted_onto_itself():
    x = torch.arange(5.0)
    x[1:] = x[:-1]  # changed


def message_of(function, tracer):
    try:
        with tracer:
            function()
    except RuntimeError as error:
        return str(error)
    raise AssertionError("torch accepted it")


def check(agent, name, mechanism):
    function, error = CASES[name]
    tracer = agent.Tracer(mechanism, on_fault=lambda fault: None)
    assert message_of(function, tracer) == message_of(function, torch.enable_grad())
    (fault,) = tracer.faults
    lines, first = inspect.getsourcelines(function)
    marked = {(verb, n) for n, line in enumerate(lines, first) for verb in line.partition("#")[2].split()}
    assert fault.error == error, fault
    assert {(verb, site.stack[-1][1]) for verb, site in fault.marks} == marked, (fault.marks, marked, fault.notes)
    assert not fault.notes, fault.notes


def main():
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "..", "..", "bot", "trace", "agent.py")
    spec = importlib.util.spec_from_file_location("agent", os.path.normpath(path))
    agent = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(agent)
    failed = 0
    for name in CASES:
        try:
            check(agent, name, sys.argv[1] if sys.argv[1:] else "auto")
        except (AssertionError, ValueError) as error:
            failed += 1
            print("FAILED", name, error)
    print(len(CASES) - failed, "of", len(CASES), "on torch", torch.__version__)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
