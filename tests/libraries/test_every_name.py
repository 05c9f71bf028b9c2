"""A summary is never imported, so nothing else would notice a statement in it that the interpreter cannot run."""

import ast
from pathlib import Path

import pytest

import bot.autograd
from bot.autograd.context import Context
from bot.search.entries import script
from bot.search.runs import Runner
from bot.source import SourceTree

SUMMARIES = sorted((Path(bot.autograd.__file__).parent / "summaries").glob("*.pysum"))


def uses_of(summary):
    """Calls everything, and every public method, with arguments about which nothing is known."""
    for node in ast.parse(summary.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            yield f"made = {summary.stem}.{node.name}(a, b)"
            yield "made(torch.randn(2, 3), b)"
            methods = node.body if isinstance(node, ast.ClassDef) else ()
            yield from (f"made.{one.name}(a, b)" for one in methods if getattr(one, "name", "_")[0] != "_")


@pytest.mark.parametrize("summary", SUMMARIES, ids=lambda path: path.stem)
def test_no_statement_trips_the_interpreter(summary):
    program = "\n".join([f"import torch, {summary.stem}", *uses_of(summary)])
    tree = SourceTree.from_files({"use.py": program.encode()})
    trace = Runner(tree, Context()).run(script("use.py"))
    outcome = list(trace.record.gaps), trace.exhausted  # apart from the assert, which would print the whole trace
    assert outcome == ([], False)
