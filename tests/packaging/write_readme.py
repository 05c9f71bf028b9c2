"""Puts the demo's comment into the README. Run: python -m tests.packaging.write_readme"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
SHOWN = re.compile(r"(?<=<!-- demo comment -->\n).*?(?=<!-- end of demo comment -->)", re.DOTALL)
DEMO = ["diagnose", "demo/issue.md", "--repo", "demo/project", "--format", "markdown"]


def shortened(comment):
    """The comment up to its patch, and of that only the changed lines, so that it fits the first screen."""
    answer, diff = re.match(r"(.*?```diff\n)(.*?)```", comment, re.DOTALL).groups()
    changes = [line for line in diff.splitlines() if re.match(r"[-+](?![-+]{2} )", line)]
    return [*answer.splitlines(), *changes, "```"]


def quoted_demo_comment():
    command = [sys.executable, "-m", "bot.cli", *DEMO]
    comment = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, encoding="utf-8").stdout
    return "".join(f"> {line}".rstrip() + "\n" for line in shortened(comment)) + "\n"


if __name__ == "__main__":
    README.write_text(SHOWN.sub(lambda _: quoted_demo_comment(), README.read_text("utf-8")), "utf-8")
