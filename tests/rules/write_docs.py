"""Writes docs/rules.md from the rule folders: python -m tests.rules.write_docs"""

import difflib
from pathlib import Path

from bot.model.diagnosis import Facts
from bot.rulebook.rules import explain, load_rules
from tests.programs.runner import recorded_stderr

PAGE = Path(__file__).parents[2] / "docs/rules.md"
INTRODUCTION = """\
<!-- Generated from rules/ by `python -m tests.rules.write_docs`. -->

# Rules

A rule is one cause of an error. Each text below is what a report gets when only its message is known; once the line is
found, the text names the operations involved. `inplace-doctor rules ID` prints the same in a terminal, and
[Adding a rule](internals/adding-a-rule.md) describes the files and the fix strategies.

| Rule | Cause | Torch |
|---|---|---|"""


def span(bounds):
    low, high = bounds
    return f"{low} or more" if high is None else str(low) if low == high else f"{low} to {high}"


def describe(pattern):
    parts = [
        pattern.wordings and "wording " + " or ".join(f"`{wording}`" for wording in pattern.wordings),
        pattern.nodes and "node " + ", ".join(f"`{node}`" for node in pattern.nodes),
        {True: "no node", False: "any node"}.get(pattern.unnamed),
        pattern.dtypes and "dtype " + " or ".join(pattern.dtypes),
        pattern.ranks and "rank " + " or ".join(map(str, pattern.ranks)),
        pattern.expected and f"expected version {span(pattern.expected)}",
        pattern.writes and f"writes since the save: {span(pattern.writes)}",
        {True: "anomaly mode names another node", False: "anomaly mode names no other node"}.get(
            pattern.saved_by_other
        ),
    ]
    return "; ".join(filter(None, parts))


def section(rule):
    text = explain(rule.id, Facts())
    example = difflib.unified_diff(rule.broken.splitlines(), rule.fixed.splitlines(), lineterm="", n=99)
    rows = [
        ("Other causes print too" if pattern.shared else "Message", describe(pattern)) for pattern in rule.signature
    ]
    rows.insert(0, ("Error", f"`{rule.kind.error}`"))
    if rule.strategies:
        rows.append(("Fixes, by preference", ", ".join(f"`{strategy}`" for strategy in rule.strategies)))
    if recorded := recorded_stderr(rule.folder):
        rows.append(("Tested with", f"a message recorded on {recorded.splitlines()[0]}"))
    if rule.references:
        links = (f"[{url.removeprefix('https://').removeprefix('github.com/')}]({url})" for url in rule.references)
        rows.append(("Upstream", ", ".join(links)))
    return [
        f"## {rule.id}",
        f"{text.cause} {text.change}",
        "\n".join(["```diff", *(line.rstrip() for line in list(example)[3:]), "```"]),
        text.why_now,
        "\n".join(
            [
                f"| Kind of fault | `{rule.kind}` |",
                "|---|---|",
                *(f"| {name} | {value} |" for name, value in rows),
            ]
        ),
    ]


def page():
    rules = load_rules().values()
    index = [INTRODUCTION, *(f"| [{rule.id}](#{rule.id}) | {rule.title} | {rule.torch} |" for rule in rules)]
    return "\n\n".join(["\n".join(index), *(block for rule in rules for block in section(rule))]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
