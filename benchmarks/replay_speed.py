"""What the op table costs to load, and what a replay costs before and after warm_up().

python benchmarks/replay_speed.py
"""

import statistics
import time
from functools import partial

from bot.autograd.ops import lookup
from bot.model.kinds import Chain, Kind, Strategy
from bot.replay import replay, warm_up

ROUNDS = 50
INPUT = frozenset({"input"})
CASES = {
    "write after relu": (Chain(Kind.OUTPUT_WRITE, "relu", "result", INPUT, (), (), ("add_",), True), "out-of-place"),
    "early step": (Chain(Kind.EARLY_STEP, "conv2d", "weight", INPUT, (), (), ("step",), False), "recompute"),
    "carried graph": (Chain(Kind.CARRIED_GRAPH, "gru", "weight", INPUT, (), (), ("step",), False), "detach-carried"),
}


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def main():
    print(f"first lookup: {milliseconds(partial(lookup, 'relu', (1, 10))):.1f} ms")
    print(f"warm_up: {milliseconds(warm_up):.0f} ms")
    for name, (chain, strategy) in CASES.items():
        run = partial(replay, chain, Strategy(strategy), None, None)
        times = [milliseconds(run) for _ in range(ROUNDS)]
        print(f"{name}: first {times[0]:.1f} ms, median {statistics.median(times):.1f} ms, {run().status}")


if __name__ == "__main__":
    main()
