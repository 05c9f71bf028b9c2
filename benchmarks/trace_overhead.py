"""The tracer's cost against anomaly mode's, in one run, and its memory over 1,000 steps.

    python benchmarks/trace_overhead.py [--rounds N] [--mechanism calls|lines]

Exits 1 if the tracer is slower than anomaly mode on either step, or if its memory grows.
"""

import argparse
import contextlib
import gc
import importlib.util
import os
import resource
import statistics
import sys
import time
import warnings
from pathlib import Path

import torch
from torch import nn

LARGE_STEP_SECONDS = 0.05
MEMORY_STEPS = 1000
WINDOW_STEPS = 200


def load_agent():
    """By path, so that this also runs on an old Python with an old torch."""
    spec = importlib.util.spec_from_file_location(
        "agent", str(Path(__file__).resolve().parents[1] / "bot/trace/agent.py")
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.norm(self.conv(x))
        out += x
        return self.relu(out)


def training_step(batch, width, side):
    """Six residual blocks and SGD with momentum, with in-place writes as in a ResNet."""
    torch.manual_seed(0)
    blocks = [Block(width) for _ in range(6)]
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    images, labels = torch.randn(batch, width, side, side), torch.randint(10, (batch,))

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def cpu_seconds(step, context=contextlib.ExitStack, repeats=5):
    with context():
        step()  # the line tracer parses each file once
        start = time.process_time()
        for _ in range(repeats):
            step()
        return (time.process_time() - start) / repeats


def large_step():
    batch = 8
    for _ in range(3):
        batch = max(2, round(batch * LARGE_STEP_SECONDS / cpu_seconds(training_step(batch, 32, 32))))
    return training_step(batch, 32, 32)


def compare(label, step, contexts, rounds):
    """Takes turns, so that a change in the machine's load falls on all alike."""
    samples = [{name: cpu_seconds(step, context) for name, context in contexts.items()} for _ in range(rounds)]
    ratios = {name: statistics.median(sample[name] / sample["plain"] for sample in samples) for name in contexts}
    plain = statistics.median(sample["plain"] for sample in samples)
    print(f"{label} step, {plain * 1000:.1f} ms of CPU time; median of {rounds} rounds")
    for name, ratio in ratios.items():
        print(f"  {name:28}{ratio:.2f}x")
    return ratios["tracer"] < ratios["anomaly mode"]


def memory_over(step, count):
    """The fewest live Python allocations after any step, since the log is pruned in batches, and the peak size."""
    gc.collect()
    fewest = sys.maxsize
    for _ in range(count):
        step()
        fewest = min(fewest, sys.getallocatedblocks())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return fewest, peak / (2**20 if sys.platform == "darwin" else 2**10)


def memory_is_flat(step, context):
    with context():
        memory_over(step, WINDOW_STEPS)  # warm-up
        readings = [memory_over(step, WINDOW_STEPS) for _ in range(1 + MEMORY_STEPS // WINDOW_STEPS)]
    print("memory under the tracer")
    for index, (blocks, megabytes) in enumerate(readings):
        print(f"  step {index * WINDOW_STEPS:4}: {blocks - readings[0][0]:+6} allocations, peak {megabytes:.1f} MB")
    return readings[-1][0] - readings[0][0] < MEMORY_STEPS and readings[-1][1] - readings[0][1] < 2


def main():
    agent = load_agent()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--mechanism", choices=agent.MECHANISMS, default="auto")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Anomaly Detection has been enabled")
    torch.set_num_threads(1)  # idle threads spin, which counts as CPU time

    contexts = {"plain": contextlib.ExitStack, "tracer": lambda: agent.trace(options.mechanism)}
    contexts["anomaly mode"] = torch.autograd.detect_anomaly
    if hasattr(torch, "is_anomaly_check_nan_enabled"):
        contexts["anomaly mode, no NaN check"] = lambda: torch.autograd.detect_anomaly(check_nan=False)
    with contexts["tracer"]() as tracer:
        print(f"torch {torch.__version__}, mechanism {tracer.mechanism}, {os.cpu_count()} cores, one thread")

    small = training_step(4, 8, 16)
    results = {"memory flat": memory_is_flat(small, contexts["tracer"])}  # first, or the large step sets the peak
    results["below anomaly mode on the small step"] = compare("small", small, contexts, options.rounds)
    results["below anomaly mode on the large step"] = compare("large", large_step(), contexts, options.rounds)
    for target, met in results.items():
        print(f"{target}: {'yes' if met else 'NO'}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
