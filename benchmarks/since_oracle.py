"""Holds `scan --since` and `scan FILE` to full scans, on seeded edits to real projects. Exits 1 if they differ.

Run: python benchmarks/since_oracle.py EDITS FOLDER...

Each edit is tried in both directions. An edit makes some lines of one file work in place, or takes out a `clone()`.
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path

from bot.model.scan import Options
from bot.scan.alarms import Alarms
from bot.scan.scanner import scan_change, scan_tree
from bot.scan.survey import Survey
from bot.source import SourceTree

EDITS = [
    (r"(?m)^( +)(\w+) = \2 ([+*]) ", r"\1\2 \3= "),
    (r"(?m)^( +)(\w+) = ((?:F|torch|self)\.(?:relu|sigmoid|tanh|softmax)\w*\(.*\))\s*?$", r"\g<0>\n\1\2 *= 2"),
    (r"(?m)^( +)(\w+) = (self\.\w+\(\2\))\s*?$", r"\g<0>\n\1\2 += 1"),
    (r"(?m)^( {8})return (x|out|output)\s*?$", r"\1return torch.sigmoid(\2)"),
    (r"nn\.(Dropout\w*)\(([\w.=]+)\)", r"nn.\1(\2, inplace=True)"),
    (r"nn\.ReLU\(\)", "nn.ReLU(inplace=True)"),
    (r"nn\.BatchNorm\dd\(\w+\)", "nn.Sigmoid()"),
    (r"\.clone\(\)|\.detach\(\)", ""),
]


def identities(alarms):
    return Counter((one.finding.write.path, one.finding.write.function, one.finding.write.code) for one in alarms)


def unfocused(tree, options):
    survey = Survey(tree, options, lambda step: None)
    entries = survey.run(survey.focuser.everything(survey.scripts))
    return identities(alarm for alarm, _ in Alarms(tree, options, entries, explained=()).by_key.values())


def edited(tree, count, seed):
    places = [(path, edit) for path in tree.python_paths if path.endswith(".py") for edit in EDITS]
    places = [
        (path, edit) for path, edit in places if "forward" in tree.text(path) and re.search(edit[0], tree.text(path))
    ]
    for path, edit in random.Random(seed).sample(places, min(count, len(places))):
        text = re.sub(*edit, tree.text(path))
        yield path, tree.with_files({path: text.encode(tree.encoding(path), "surrogateescape")})


def main(count, folders):
    totals = Counter()
    for folder in folders:
        original = SourceTree.from_folder(folder)
        found = unfocused(original, Options())
        for path, tree in edited(original, count, Path(folder).name):
            now, alone = unfocused(tree, Options()), Options(paths=(path,))
            trials = {
                "forwards": (scan_change(original, tree, Options(), "old")[0], now - found),
                "backwards": (scan_change(tree, original, Options(), "old")[0], found - now),
                "file": (scan_tree(tree, alone)[0], unfocused(tree, alone)),
            }
            for way, (scan, expected) in trials.items():
                actual = identities(scan.alarms)
                totals.update({f"{way}: scans": 1, f"{way}: findings": expected.total(), "differ": actual != expected})
                if actual != expected:
                    print(
                        f"{folder} {path}, {way}: missed {expected - actual}, extra {actual - expected}, {scan.limits}"
                    )
        print(folder, dict(totals), flush=True)
    return int(totals["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
