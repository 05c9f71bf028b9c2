"""Holds the analysis to real torch on generated programs. Exits 1 below 99% agreement.

python benchmarks/differential.py [--programs 5000] [--seed 0] [--show 10] [--family]
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from tests.differential import family
from tests.differential.comparison import AGREEMENTS, FAILS_ON_TORCH, Outcome, compare_many, reduced

TARGET = 0.99


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=5000, help="how many to compare, discarded ones apart")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=10, help="how many disagreements to reduce and print")
    parser.add_argument("--family", action="store_true", help="programs that may raise any of the six errors")
    options = parser.parse_args()
    if options.programs < 1:
        parser.error("--programs must be at least 1")
    torch.set_num_threads(1)

    started = time.perf_counter()
    comparisons = compare_many(options.programs, options.seed, *[family.programs, family.compare] * options.family)
    seconds = time.perf_counter() - started
    for comparison in [one for one in comparisons if one.disagrees][: options.show]:
        shortest = reduced(comparison, *[family.compare] * options.family)
        print(f"--- {shortest.outcome}\n{shortest.source}{shortest.detail}\n")

    counts = Counter(one.outcome for one in comparisons)
    agreement = sum(counts[outcome] for outcome in AGREEMENTS) / options.programs
    failing = sum(counts[outcome] for outcome in FAILS_ON_TORCH)
    print(f"torch {torch.__version__}, seed {options.seed}, {options.programs} distinct programs, {seconds:.0f} s")
    for outcome in Outcome:
        print(f"{counts[outcome]:7}  {outcome}{' (discarded)' * (outcome is Outcome.DISCARDED)}")
    print(f"fail on torch: {failing / options.programs:.1%}")
    if not options.family:
        print(f"exact messages: {counts[Outcome.EXACT] / max(failing, 1):.1%} of those")
    print(f"agreement: {agreement:.2%} (target {TARGET:.0%})")
    return 0 if agreement >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
