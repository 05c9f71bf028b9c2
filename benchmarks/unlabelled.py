"""Measures the search on a folder of repositories, with no labels. No code from them is run.

    python benchmarks/unlabelled.py {unknown,hidden,renamed,injected} FOLDER [--sample N] [--seed N] [--misses]

unknown   the outcome of each write's check, and why some stay unknown
hidden    more code hides nothing: what a file confirms alone, the repository confirms or refutes
renamed   names mean nothing: renaming functions, classes and files changes no outcome
injected  how often `diagnose` finds a fault that was put in
"""

import argparse
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from properties.checking import Checker, hidden_by_more_code
from properties.injection import injections
from properties.renaming import changed_by_renaming

from bot.doctor import diagnose
from bot.report import parse_report
from bot.source import SourceTree


def sampled_writes(tree, options):
    writes = Checker(tree).writes()
    return sorted(random.Random(options.seed).sample(writes, min(options.sample, len(writes))))


def unknown(tree, options):
    checker = Checker(tree)
    for write in sampled_writes(tree, options):
        ruling = checker.ruling(write.path, write.line)
        is_open = ruling.outcome == "unknown"
        yield "writes", None
        yield ruling.outcome + f": {ruling.reason}" * is_open, is_open and f"{write}: {ruling.reason}"


def hidden(tree, options):
    shown, missing = hidden_by_more_code(tree, sampled_writes(tree, options))
    yield from [("confirmed by their file alone", None)] * shown
    yield from (("hidden by the rest", f"{write}: {ruling.reason}") for write, ruling in missing)


def renamed(tree, options):
    writes = [write for write in sampled_writes(tree, options) if write.path.endswith(".py")]
    yield from [("writes", None)] * len(writes)
    for write, old, new in changed_by_renaming(tree, writes, options.seed):
        yield "changed by renaming", f"{write}: {old.reason}; then {new.reason}"


def injected(tree, options):
    outline = Checker(tree).search.outline
    paths = [path for path in tree.python_paths if not outline.is_test(path)]
    for fault in injections(tree, paths, random.Random(options.seed), options.sample):
        answer = diagnose(
            parse_report(fault.report), tree.with_files({fault.path: fault.source.encode(errors="replace")})
        )
        lines = [(one.write.path, one.write.line) for one in answer.findings]
        is_first, is_located = lines[:1] == [(fault.path, fault.line)], answer.verdict == "located"
        yield f"{fault.kind}: faults", not is_first and f"{fault[:3]}: {answer.verdict} {lines}"
        figures = {"first": is_first, "located": is_located, "located, and right": is_first and is_located}
        yield from ((f"{fault.kind}: {name}", None) for name, holds in figures.items() if holds)


MEASURES = {"unknown": (unknown, 40), "hidden": (hidden, 150), "renamed": (renamed, 25), "injected": (injected, 2)}


def measure(options, folder):
    return list(MEASURES[options.measure][0](SourceTree.from_folder(folder), options))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("folder", type=Path, help="holds one folder for each repository")
    parser.add_argument("--sample", type=int, help="writes, or faults of each kind, from each repository")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="list each write or fault that falls short")
    options = parser.parse_args()
    options.sample = options.sample or MEASURES[options.measure][1]
    folders = sorted(path for path in options.folder.glob("*") if path.is_dir())
    if not folders:
        parser.error(f"{options.folder} holds no folders")
    counts = Counter()
    with ProcessPoolExecutor() as pool:
        for folder, rows in zip(folders, pool.map(partial(measure, options), folders), strict=True):
            counts.update(label for label, _ in rows)
            for miss in (miss for _, miss in rows if miss and options.misses):
                print(folder.name, ascii(miss)[1:-1], flush=True)
    print(f"{len(folders):7} repositories")
    for label, count in sorted(counts.items()):
        print(f"{count:7} {label}")


if __name__ == "__main__":
    main()
