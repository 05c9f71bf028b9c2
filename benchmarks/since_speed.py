"""Times `scan --since` and the pre-commit hook on small changes to a package, beside a full scan. Exits 1 on a miss.

Run: python benchmarks/since_speed.py [PACKAGE_FOLDER]    (default: the installed torch's `nn` and `ao`)

The changes are chosen by rule. The target is held to both the wait and the CPU time.
"""

import ast
import importlib.util
import json
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

MOST = 1 / 3
FAULTY = """

import torch


class Added(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x):
        out = torch.relu(self.layer(x))
        out += x
        return out
"""
[HOOK] = yaml.safe_load((Path(__file__).parents[1] / ".pre-commit-hooks.yaml").read_text())


def timed(root, *arguments):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-P", "-m", "bot.cli", *arguments, "--format", "json"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode > 1 or not done.stdout:
        sys.exit(done.stderr)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, json.loads(done.stdout)


def with_a_statement(text, function):
    lines, last = text.split("\n"), function.body[-1]
    lines.insert(last.lineno - 1, " " * last.col_offset + "unused = 0")
    return "\n".join(lines)


def changes(root):
    """Title, path, new text, and how many findings it adds."""
    texts = {path.relative_to(root).as_posix(): path.read_text() for path in sorted(root.rglob("*.py"))}
    imports = (" ".join(re.findall(r"import (\([^)]*\)|.*)", text)) for text in texts.values())
    importers = Counter(name for names in imports for name in set(re.findall(r"\w+", names)))
    tops = [(path, node) for path, text in texts.items() for node in ast.parse(text).body if hasattr(node, "name")]
    namesakes = Counter(node.name for _, node in tops)
    tops = sorted((one for one in tops if namesakes[one[1].name] == 1), key=lambda one: importers[one[1].name])
    models = [(path, node, one) for path, node in tops for one in node.body if getattr(one, "name", "") == "forward"]
    longest = max(models, key=lambda model: len(texts[model[0]]))
    helper = [(path, node, node) for path, node in tops if isinstance(node, ast.FunctionDef)][-1]
    yield (
        "a new faulty class in the median model's file",
        (path := models[len(models) // 2][0]),
        texts[path] + FAULTY,
        1,
    )
    yield "a new faulty class in the most imported function's file", helper[0], texts[helper[0]] + FAULTY, 1
    edits = {
        "the median model": models[len(models) // 2],
        "a model in the longest file": longest,
        "the most imported model": models[-1],
        "the most imported function": helper,
    }
    for title, (path, node, function) in edits.items():
        title = f"a line in {title}, {node.name} ({importers[node.name]} importers)"
        yield title, path, with_a_statement(texts[path], function), 0


def main():
    torch = Path(importlib.util.find_spec("torch").origin).parent
    with tempfile.TemporaryDirectory() as folder:
        root, misses = Path(folder), 0
        for package in map(Path, sys.argv[1:] or (torch / "nn", torch / "ao")):
            shutil.copytree(package, root / package.name, ignore=shutil.ignore_patterns("__pycache__"))
        for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m Start"):
            subprocess.run(["git", *command.split()], cwd=root, check=True, capture_output=True)
        full_wall, full_cpu, answer = timed(root, "scan")
        print(f"full scan of {answer['lines']:,} lines: {full_wall:.1f} s, {full_cpu:.1f} s of CPU", flush=True)
        for title, path, text, added in changes(root):
            print(f"{title}: {path}")
            original = (root / path).read_bytes()
            (root / path).write_text(text)
            ways = {"--since": ["scan", "--since", "HEAD"], "hook": [*shlex.split(HOOK["entry"])[1:], path]}
            for way, arguments in ways.items():
                wall, cpu, answer = timed(root, *arguments)
                found = sum(finding["function"] == "Added.forward" for finding in answer["findings"])
                misses += max(wall / full_wall, cpu / full_cpu) > MOST or found != added
                skipped = [limit.partition(" that ")[0] for limit in answer["limits"] if "nearest" in limit]
                times = f"{wall:5.1f} s ({wall / full_wall:.0%}), {cpu:5.1f} s of CPU ({cpu / full_cpu:.0%})"
                print(f"  {way:8}{times}; {len(answer['findings'])} findings", *skipped, sep="; ", flush=True)
            (root / path).write_bytes(original)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
