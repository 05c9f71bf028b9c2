"""Times `scan` on the installed torch's `nn` and `ao`, beside a process that only parses them. Exits 1 on a miss."""

import importlib.util
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from diagnose_speed import MEGABYTES, time_parsing

TIMES_FLOOR, ROUNDS = 5, 3


def time_scan(folder):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "bot.cli", "scan", folder, "--format", "json"], capture_output=True)
    return time.perf_counter() - started, json.loads(done.stdout)


def main():
    torch = Path(importlib.util.find_spec("torch").origin).parent
    with tempfile.TemporaryDirectory() as folder:
        for package in ("nn", "ao"):
            shutil.copytree(torch / package, Path(folder, package), ignore=shutil.ignore_patterns("__pycache__"))
        floors, seconds, answers = zip(
            *((time_parsing(folder), *time_scan(folder)) for _ in range(ROUNDS)), strict=True
        )
    floor, whole, limits = statistics.median(floors), statistics.median(seconds), answers[0]["limits"]
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"parse {floor:.2f} s, scan {whole:.2f} s: {whole / floor:.1f} times; largest process {megabytes:.0f} MB")
    print(f"{len(answers[0]['findings'])} findings; cut short: {limits or 'nothing'}")
    return int(whole > TIMES_FLOOR * floor or megabytes > MEGABYTES or bool(limits))


if __name__ == "__main__":
    sys.exit(main())
