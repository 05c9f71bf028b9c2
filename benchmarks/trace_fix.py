"""Runs `inplace-doctor trace --fix` on every example program and rule, as a user would.

    python benchmarks/trace_fix.py [--guesses-only] [--warm] [--python PYTHON] [--jobs N] [NAME...]

A patched program is then run once more, and its result compared with the references that were written for it. With
--guesses-only the analysis offers nothing, as for code that reading cannot follow. With --warm each run is a fork of
one process that has imported torch, which is ten times quicker.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from bot.cli.app import build_app  # noqa: E402
from tests.programs.runner import LOOPBACK, PROGRAMS, difference, run  # noqa: E402
from tests.trace.warm import WarmRerunner  # noqa: E402

WITHOUT_ANALYSIS = "import bot.trace.candidates as c; c.read_candidates = lambda *_: (); "
OUTCOMES = {
    "verified: identical": "identical",
    "verified: different": "different as described",
    "verified: the run trains on": "trains on",
    "not comparable": "not comparable",
    "ended without the in-place error": "does not fail",
}


def subjects():
    yield from ((program.name, program.files, program.references) for program in PROGRAMS)
    for script in sorted(ROOT.glob("rules/*/broken.py")):
        if b".backward(" not in script.read_bytes():
            continue  # it trains nothing, so no rerun could bear a patch out
        yield f"rule-{script.parent.name}", {"program.py": script.read_bytes()}, []


def mend_warm(folder, options):
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(folder))
        stack.enter_context(mock.patch("bot.cli.mend.Rerunner", WarmRerunner))
        if options.guesses_only:
            stack.enter_context(mock.patch("bot.trace.candidates.read_candidates", lambda *_: ()))
        done = CliRunner().invoke(
            build_app(["trace"]), ["trace", "--fix", "python", "program.py"], catch_exceptions=False
        )
    return subprocess.CompletedProcess((), done.exit_code, done.stdout, done.stderr)


def mend_cold(folder, options):
    code = WITHOUT_ANALYSIS * options.guesses_only + "from bot.cli import main; main()"
    command = [sys.executable, "-P", "-c", code, "trace", "--fix", "--", options.python, "program.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def mend(folder, files, options):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    started = time.monotonic()
    return (mend_warm if options.warm else mend_cold)(folder, options), time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--guesses-only", action="store_true")
    parser.add_argument("--warm", action="store_true")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    chosen = [subject for subject in subjects() if not options.names or subject[0] in options.names]
    tally, runs = Counter(), 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, OMP_NUM_THREADS="1", TMPDIR=scratch)
        results = (map if options.warm else pool.map)(
            lambda subject: mend(Path(scratch, subject[0]), subject[1], options), chosen
        )
        for (name, files, references), (done, seconds) in zip(chosen, results, strict=True):
            folder = Path(scratch, name)
            outcome = next((word for sign, word in OUTCOMES.items() if sign in done.stderr), "no verified patch")
            is_changed = {path.name: path.read_bytes() for path in folder.iterdir()} != files
            if is_changed != (done.returncode == 0):
                outcome = "WRONG STATUS"
            elif is_changed:
                patched = run(folder / "program.py")
                if patched.failed or (
                    references and all(difference(patched.result, run(r).result) for r in references)
                ):
                    outcome += ", UNLIKE THE REFERENCES"
            count = len(re.findall(r"^Run \d+:", done.stderr, re.MULTILINE))
            tally[outcome] += 1
            runs += count
            print(f"{name:40} {outcome:25} {count:2} runs {seconds:5.0f} s", flush=True)
            if outcome not in ("identical", "different as described", "trains on", "does not fail"):
                print(done.stderr, done.stdout, flush=True)
    print(dict(tally), f"in {runs} runs")
    return any("WRONG" in outcome or "UNLIKE" in outcome for outcome in tally) or (
        not options.guesses_only and bool(tally["not comparable"] + tally["no verified patch"])
    )


if __name__ == "__main__":
    sys.exit(main())
