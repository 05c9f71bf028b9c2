"""Puts in-place faults into models of installed libraries, and diagnoses torch's message against the whole library.

pip install monai einops transformers stable-baselines3
python benchmarks/inject_faults.py [--seed N] [--only TEXT] [--misses]
"""

import argparse
import hashlib
import json
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from faults.generate import Fault, faults_of, folder_of
from faults.mutations import KINDS, Mutation
from faults.subjects import SUBJECTS

from bot.doctor import diagnose
from bot.model.diagnosis import Diagnosis, Finding, Verdict
from bot.report import parse_report
from bot.source import SourceTree

HERE = Path(__file__).parent
CACHE = HERE.parent / ".cache" / "faults"
LIBRARIES = tuple(dict.fromkeys(subject.library for subject in SUBJECTS))


@dataclass(frozen=True)
class Result:
    fault: Fault
    diagnosis: Diagnosis
    rank: int | None  # of the finding that names the faulty line, from 1
    seconds: float

    @property
    def is_located(self) -> bool:
        return self.diagnosis.verdict is Verdict.LOCATED


def load_faults(library: str, seed: int) -> list[Fault]:
    """Generated once for each seed, release of the library and of torch, and text of the generator."""
    generator = b"".join(path.read_bytes() for path in sorted((HERE / "faults").glob("*.py")))
    key = f"{library}-{version(library)}-{version('torch')}-{seed}-{hashlib.sha256(generator).hexdigest()[:8]}"
    path = CACHE / f"{key}.json"
    if not path.exists():
        rows, tried = [], set()
        for subject in (subject for subject in SUBJECTS if subject.library == library):
            rows += map(asdict, faults_of(subject, seed, tried))
            print(f"{library}: {len(rows)} faults after {subject.name}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(rows, indent=1))
    return [Fault(**row | {"mutation": Mutation(**row["mutation"])}) for row in json.loads(path.read_text())]


@lru_cache(maxsize=1)
def tree_of(library: str) -> SourceTree:
    folder = folder_of(library)
    paths = sorted(folder.rglob("*.py"))
    return SourceTree.from_files({path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths})


def names_the_fault(finding: Finding, fault: Fault) -> bool:
    """A layer's flag is set on one line and takes effect on another, so for a flag the origin counts too."""
    places = [finding.write, finding.origin] if fault.mutation.kind == "flag" else [finding.write]
    return any(one and one.path == fault.path and one.line <= fault.mutation.line <= one.end_line for one in places)


def score(fault: Fault) -> Result:
    healthy = tree_of(fault.library)
    tree = healthy.with_files({fault.path: fault.mutation.apply(healthy.text(fault.path)).encode()})
    body = f"Training {fault.model} fails for me with torch {version('torch')}.\n\n```\n{fault.traceback}```\n"
    started = time.perf_counter()
    diagnosis = diagnose(parse_report(body, f"RuntimeError when training {fault.model}"), tree)
    ranks = (rank for rank, finding in enumerate(diagnosis.findings, 1) if names_the_fault(finding, fault))
    return Result(fault, diagnosis, next(ranks, None), time.perf_counter() - started)


def describe(result: Result) -> str:
    fault, findings = result.fault, result.diagnosis.findings
    message = fault.traceback.rpartition("inplace operation: ")[2].partition(" Hint:")[0].strip()
    lines = [f"{fault.name}: {result.diagnosis.verdict}, rank {result.rank}, {result.seconds:.1f} s"]
    lines += [f"    fault {fault.path}:{fault.mutation.line}  {fault.mutation.code}", f"    torch {message}"]
    lines += [f"    found {one.write.path}:{one.write.line}  {one.write.code.strip()}" for one in findings]
    return "\n".join(lines)


def row(label: str, results: list[Result]) -> str:
    first = [result for result in results if result.rank == 1]
    three = sum(result.rank is not None and result.rank <= 3 for result in results)
    right, confident = sum(result.is_located for result in first), sum(result.is_located for result in results)
    precision = f"{right / confident:.0%}" if confident else "-"
    seconds = statistics.median(result.seconds for result in results)
    return f"{label:18}{len(results):7}{len(first):7}{three:7}{right:9}{precision:>11}{seconds:10.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="TEXT", help="show and score the faults whose name has this text")
    parser.add_argument("--misses", action="store_true", help="show each fault that was not located")
    options = parser.parse_args()
    libraries = [library for library in LIBRARIES if library in options.only] or LIBRARIES
    try:
        faults = [fault for library in libraries for fault in load_faults(library, options.seed)]
    except PackageNotFoundError as missing:
        sys.exit(f"{missing.name} is not installed. Run: pip install monai einops transformers stable-baselines3")
    results = []
    for fault in (fault for fault in faults if options.only in fault.name):
        results.append(result := score(fault))
        if not (result.rank == 1 and result.is_located) if options.misses else options.only:
            print(describe(result), flush=True)
    if not results:
        sys.exit(f"No fault has {options.only!r} in its name, which is library/model/kind/file:line.")
    print(f"{'':18} faults  top-1  top-3  located  precision  median s")
    for label in (*LIBRARIES, *KINDS):
        if group := [one for one in results if label in (one.fault.library, one.fault.mutation.kind)]:
            print(row(label, group))
    print(row("all", results))


if __name__ == "__main__":
    main()
