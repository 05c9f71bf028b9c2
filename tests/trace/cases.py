"""Faults for the tracer, with the expected lines marked. Python 3.6 syntax and no pytest, so that old torch runs it:

python tests/trace/cases.py [MECHANISM]
"""

import importlib.util
import inspect
import os
import sys
import threading

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

CASES = {}
VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])


def case(since=(1, 5)):
    def register(function):
        if since <= VERSION:
            CASES[function.__name__] = function
        return function

    return register


def leaf(*shape):
    return torch.randn(*shape, requires_grad=True)


@case()
def output_then_augmented_assignment():
    y = torch.sigmoid(leaf(2, 3))  # saves
    y += 1  # overwrites
    y.sum().backward()


@case()
def only_the_writes_after_the_save():
    x = leaf(2, 3) * 1
    x += 1
    y = x.sin()  # saves
    x.mul_(2)  # overwrites
    x[0] = torch.ones(3)  # overwrites
    y.sum().backward()


@case(since=(1, 10))
def look_alikes_on_a_branch_that_backward_never_takes():
    before, x, after = leaf(2, 3).exp(), leaf(2, 3), leaf(2, 3)
    before += 1
    y = x.exp()  # saves
    after = after.exp()
    after += 1
    y += 1  # overwrites
    y.sum().backward()


@case(since=(1, 10))
def harmless_write_to_the_other_operand():
    x, scale = leaf(2, 3) * 1, torch.ones(2, 3)
    y = x * scale  # saves
    x += 1
    scale += 1  # overwrites
    y.sum().backward()


@case()
def through_a_view_and_a_detached_alias():
    y = leaf(4, 3).tanh()  # saves
    row = y.view(12)[:3]
    row.zero_()  # overwrites
    y.detach().add_(1)  # overwrites
    y.sum().backward()


@case()
def saved_by_an_in_place_op_on_a_view():
    y = nn.Linear(3, 4)(leaf(2, 5, 3))[0]
    y.sigmoid_()  # saves
    y += 1  # overwrites
    y.sum().backward()


@case()
def in_place_module_given_a_temporary():
    dropout = nn.Dropout(0.5, inplace=True)
    x = leaf(2, 3)
    y = dropout(torch.sigmoid(x))  # saves, overwrites
    y.sum().backward()


@case()
def inside_a_sequential():
    net = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid(), nn.ReLU(inplace=True))
    y = net(leaf(2, 3))  # saves, overwrites
    y.sum().backward()


@case()
def born_and_overwritten_in_one_line():
    y = leaf(2, 3).exp().add_(1)  # saves, overwrites
    y.sum().backward()


@case()
def result_of_a_call_overwritten_at_once():
    def activate(x):
        return x.exp()  # saves

    loss = activate(leaf(2, 3)).add_(1).sum()  # overwrites
    loss.backward()


@case()
def attribute_and_containers():
    holder = plain_object()
    holder.states = {"h": [leaf(2, 3).exp()]}  # saves
    holder.states["h"][0] *= 2  # overwrites
    holder.states["h"][0].sum().backward()


def plain_object():
    return type("Holder", (), {})()


@case()
def out_argument():
    scale = torch.ones(3)
    y = leaf(3) * scale  # saves
    torch.zeros(3, out=scale)  # overwrites
    y.sum().backward()


@case()
def loop_that_writes_a_thousand_times():
    mask = torch.ones(3)
    y = leaf(3) * mask  # saves
    mask.zero_()  # overwrites
    for _ in range(1000):
        mask.add_(1)  # overwrites
    y.sum().backward()


@case()
def initialised_through_data():
    weight = torch.empty(3, requires_grad=True)
    weight.data.normal_()
    y = leaf(3) * weight  # saves
    with torch.no_grad():
        weight.sub_(1)  # overwrites
    y.sum().backward()


def stepping(make_optimizer):
    net = nn.Linear(3, 4)
    optimizer = make_optimizer(net.parameters())
    for last in (False, False, True):
        y = net(leaf(2, 3))  # saves
        y.sum().backward(retain_graph=True)
        optimizer.step()  # overwrites
        if last:
            y.mean().backward()


@case()
def adamw_step():
    stepping(torch.optim.AdamW)


@case(since=(1, 12))
def foreach_step():
    stepping(lambda parameters: torch.optim.Adam(parameters, foreach=True))


@case()
def autograd_grad():
    x = leaf(3)
    y = x.exp()  # saves
    y += 1  # overwrites
    torch.autograd.grad(y.sum(), x)


@case()
def custom_function():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)  # saves
            return a * b

        @staticmethod
        def backward(ctx, gradient):
            a, b = ctx.saved_tensors
            return gradient * b, gradient * a

    a, b = leaf(3) * 1, leaf(3) * 1
    y = Product.apply(a, b)
    b += 1  # overwrites
    y.sum().backward()


@case()
def forward_in_threads_as_data_parallel_runs_it():
    outputs = []

    def replica():
        y = leaf(2, 3).exp()  # saves
        y += 1  # overwrites
        outputs.append(y)

    threads = [threading.Thread(target=replica) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.cat(outputs).sum().backward()


@case(since=(1, 10))
def autocast():
    with torch.autocast("cpu", dtype=torch.bfloat16):
        y = nn.Linear(3, 3)(leaf(2, 3))
        y = y.relu()  # saves
        y += 1  # overwrites
    y.float().sum().backward()


@case()
def inside_a_reentrant_checkpoint():
    def block(x):
        y = x.sigmoid()  # saves
        y += 1  # overwrites
        return y

    options = {"use_reentrant": True} if VERSION >= (1, 11) else {}
    checkpoint(block, leaf(2, 3), **options).sum().backward()


@case(since=(2, 1))
def before_a_non_reentrant_checkpoint():
    y = leaf(2, 3).exp()  # saves
    y += 1  # overwrites
    checkpoint(torch.sin, y, use_reentrant=False).sum().backward()


def marked(name, word):
    helpers = [stepping] if name.endswith("_step") else []
    found = []
    for function in [CASES[name], *helpers]:
        lines, first = inspect.getsourcelines(function)
        found += [number for number, line in enumerate(lines, first) if word in line.partition("#")[2]]
    return found


def error_of(function):
    try:
        function()
    except RuntimeError as error:
        return str(error)
    raise AssertionError("torch accepted it")


def check(agent, name, mechanism):
    plain = error_of(CASES[name])
    with agent.Tracer(mechanism, on_fault=lambda fault: None) as tracer:
        traced = error_of(CASES[name])
    assert traced == plain
    (fault,) = tracer.faults
    assert [write.stack[-1][1] for write in fault.writes] == marked(name, "overwrites"), fault
    assert fault.saved and [fault.saved.stack[-1][1]] == marked(name, "saves"), fault
    assert not [note for note in fault.notes if VERSION >= (2, 13) or "matched by" not in note], fault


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
