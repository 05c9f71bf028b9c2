"""Times whole `diagnose` processes beside one that only parses every file. Exits 1 if a target is missed.

    python benchmarks/diagnose_speed.py [REPOSITORY REPORT]...

1. Start-up: the demo, whose source takes next to no time, so it shows the cost of every import on the way to a patch.
2. Each given pair, beside its floor.
3. Growth: a generated repository at its usual size and at ten times that.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
START_UP_SECONDS, TIMES_FLOOR, SLOWEST_SECONDS, MEGABYTES = 0.5, 3, 10, 500
GROWTH = 10
BLOCKS_PER_FILE = 12

PARSE_EVERYTHING = """
import ast, gc, pathlib, sys
gc.disable()
for path in (path for folder in sys.argv[1:] for path in pathlib.Path(folder).rglob("*.py") if path.is_file()):
    try:
        ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        pass
"""
BLOCK = """

class Block{name}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.act = nn.ReLU()

    def forward(self, x):
        out = self.act(self.first(x))
        out = self.{last}(self.second(out))
        out += x
        return out
"""
MODEL = """

class Model{number}(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.blocks = nn.Sequential({blocks})

    def forward(self, x):
        return self.blocks(x)
"""
REPORT = (
    "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: "
    "[torch.FloatTensor [8, 64]], which is output 0 of ReluBackward0, is at version 1; expected version 0 instead.\n"
)


@dataclass(frozen=True)
class Measured:
    lines: int
    floor: float
    seconds: float
    megabytes: float
    answer: dict


def run_diagnose(repository, report):
    """Seconds from spawn to exit, peak megabytes, and the answer."""
    command = [sys.executable, "-m", "bot.cli", "diagnose", report, "--repo", repository, "--format", "json"]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"diagnose exited with {process.returncode} on {repository}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), json.loads(output)


def time_parsing(*folders):
    """A whole process. Its collector is off, as in `diagnose`: leaving it on would flatter the ratio."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-W", "ignore", "-c", PARSE_EVERYTHING, *folders], check=True)
    return time.perf_counter() - started


def measure(label, repository, report, repeats):
    sources = [path.read_bytes() for path in repository.rglob("*.py") if path.is_file()]
    run_diagnose(repository, report)  # fills the page, bytecode and template caches
    # In turns, so that a change in the machine's load falls on both.
    rounds = [(time_parsing(repository), *run_diagnose(repository, report)) for _ in range(repeats)]
    floors, seconds, megabytes, answers = zip(*rounds, strict=True)
    lines = sum(source.count(b"\n") for source in sources)
    row = Measured(lines, statistics.median(floors), statistics.median(seconds), max(megabytes), answers[-1])
    print(
        f"{label[-28:]:<28} {row.lines:>9,} {row.floor:>9.3f} {row.seconds:>9.3f} "
        f"{row.seconds / row.floor if lines else 0:>8.1f} {row.megabytes:>7.0f}  {row.answer['verdict']}"
    )
    return row


def generate(folder, files):
    """Models in which every block has a `+=`. Only one follows a ReLU, and nothing in the report points to it."""
    (folder / "models").mkdir(parents=True)
    faulty = (files // 2, 0)
    for number in range(files):
        blocks = range(BLOCKS_PER_FILE)
        text = "from torch import nn\n"
        text += "".join(
            BLOCK.format(name=f"{number}_{n}", last="act" if (number, n) == faulty else "norm") for n in blocks
        )
        text += MODEL.format(number=number, blocks=", ".join(f"Block{number}_{n}(width)" for n in blocks))
        (folder / "models" / f"model_{number}.py").write_text(text)
    (folder / "report.txt").write_text(REPORT)
    return f"models/model_{faulty[0]}.py"


def measure_generated(files, repeats):
    """The measurement, and whether it blamed the faulty file: a quick answer that gave up proves nothing."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        faulty = generate(folder, files)
        row = measure(f"generated, {files} files", folder, folder / "report.txt", repeats)
    return row, [finding["path"] for finding in row.answer["findings"][:1]] == [faulty]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=lambda text: Path(text).resolve(), metavar="REPOSITORY REPORT")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each; the median is shown")
    parser.add_argument("--files", type=int, default=100, help="the generated repository's usual size; 0 skips it")
    options = parser.parse_args()
    if len(options.paths) % 2:
        parser.error("every repository needs a report after it")
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")

    print(f"{'':<28} {'lines':>9} {'parse, s':>9} {'whole, s':>9} {'x floor':>8} {'peak MB':>7}  verdict")
    demo = measure("start-up (the demo)", ROOT / "demo" / "project", ROOT / "demo" / "issue.md", options.repeats)
    targets = {f"start-up {demo.seconds:.2f} s, under {START_UP_SECONDS}": demo.seconds < START_UP_SECONDS}
    pairs = zip(options.paths[::2], options.paths[1::2], strict=True)
    if rows := [measure(repository.name, repository, report, options.repeats) for repository, report in pairs]:
        ratio = sum(row.seconds for row in rows) / sum(row.floor for row in rows)
        slowest, largest = max(row.seconds for row in rows), max(row.megabytes for row in rows)
        targets[f"{ratio:.1f} times the floor over all pairs, at most {TIMES_FLOOR}"] = ratio <= TIMES_FLOOR
        targets[f"slowest {slowest:.2f} s, under {SLOWEST_SECONDS}"] = slowest < SLOWEST_SECONDS
        targets[f"peak {largest:.0f} MB, under {MEGABYTES}"] = largest < MEGABYTES
    if options.files:
        small, found_in_small = measure_generated(options.files, options.repeats)
        large, found_in_large = measure_generated(options.files * GROWTH, options.repeats)
        growth = large.seconds / small.seconds
        targets[f"{GROWTH} times the source costs {growth:.1f} times as much, at most {GROWTH}"] = growth <= GROWTH
        targets["the generated fault is found at both sizes"] = found_in_small and found_in_large
    for target, met in targets.items():
        print(f"{'Met   ' if met else 'MISSED'} {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
