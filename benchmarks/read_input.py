"""The cost of reading a report and of listing a folder, each in a fresh process beside its floor.

python benchmarks/read_input.py [--report FILE] [--folder DIR] [--rounds N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

REPORT = """Training with `python train.py --model resnet50` fails on torch 1.12.1. I tried inplace=False.

```
Traceback (most recent call last):
  File "/project/train.py", line 30, in <module>
    loss.backward()
  File "/env/site-packages/torch/autograd/__init__.py", line 173, in backward
    Variable._execution_engine.run_backward(
RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: \
[torch.cuda.FloatTensor [8, 64]], which is output 0 of ReluBackward0, is at version 1; expected version 0 instead.
```
"""
TIMER = """
import dataclasses, os, sys, time, typing
text, folder = sys.stdin.read(), sys.argv[1]
started = time.perf_counter()
{}
print(time.perf_counter() - started)
"""
CASES = {
    "floor: import regex": "import regex",
    "import and parse a report": "from bot.report import parse_report; assert parse_report(text).detected",
    "floor: os.walk": "sum(1 for _ in os.walk(folder))",
    "import and list the folder": "from bot.source import SourceTree; assert SourceTree.from_folder(folder).paths",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path)
    parser.add_argument("--folder", default=sysconfig.get_path("purelib"))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    report = options.report.read_bytes() if options.report else REPORT.encode()
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode; the first round writes it and is not counted.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        for name, code in CASES.items():
            command = [sys.executable, "-c", TIMER.format(code), options.folder]
            times = [float(subprocess.check_output(command, input=report, env=env)) for _ in range(options.rounds + 1)]
            print(f"{name:28} {statistics.median(times[1:]) * 1000:7.1f} ms")


if __name__ == "__main__":
    main()
