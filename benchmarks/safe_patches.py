"""Holds the `safe` patches for generated programs to real torch. Exits 1 if one is wrong.

python benchmarks/safe_patches.py [--patches 5000] [--seed 0] [--show wrong review refused]
"""

import argparse
import sys
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from tests.differential.patches import generate, try_patch


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--patches", type=int, default=5000, help="stop after this many safe patches")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--show", nargs="*", default=["wrong"], help="the outcomes whose programs are printed")
    options = parser.parse_args()
    torch.set_num_threads(1)
    outcomes, strategies = Counter(), Counter()
    for seed in count(options.seed):
        source = generate(seed)
        trial = try_patch(source)
        outcomes[trial.outcome] += 1
        strategies.update([str(trial.strategy)] * (trial.outcome == "safe"))
        if trial.outcome in options.show:
            body = source.partition("self.c(x), 0\n")[2].partition("        return h * 1")[0]
            setup = source.partition("hooked = []\n")[2].partition("out = net(")[0].strip()
            print(f"seed {seed}: {trial.outcome} {setup}\n{body}{trial.detail}\n", flush=True)
        if outcomes["safe"] + outcomes["wrong"] >= options.patches:
            break
    print(f"{outcomes.total()} programs: {dict(outcomes)}\nsafe patches: {dict(strategies)}")
    return int(outcomes["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
