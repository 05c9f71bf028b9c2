import ast
import json

import pytest

from bot.source import SourceTree


def cell(source, kind="code"):
    outputs = [{"text": ["wrong += 1\n"], "source": ["wrong += 2"], "cell_type": "raw"}]
    return {"source": source.splitlines(keepends=True), "outputs": outputs, "cell_type": kind}


def notebook(*cells, indent=1):
    raw = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=indent)
    return SourceTree.from_files({"n.ipynb": raw.encode()}), raw


def test_each_line_of_code_is_where_the_file_has_it():
    tree, raw = notebook(cell("# Title\nwrong += 3", "markdown"), cell('def f(x):\n    x += "é"'), cell("f(1)"))
    function, call = tree.parse("n.ipynb").body
    assert "x += " in raw.splitlines()[function.body[0].lineno - 1]
    assert "f(1)" in raw.splitlines()[call.lineno - 1]
    assert "wrong" not in tree.text("n.ipynb")
    assert tree.file_line("n.ipynb", call.lineno) == call.lineno
    assert tree.read("n.ipynb") == raw.encode()


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("%matplotlib inline\n!pip install a \\\n  b\nx = 1\nx?", "x = 1"),
        ("if a:\n    !ls\nfiles = !ls", "if a:\n    pass\nfiles = ..."),
        ("%%time\nx = 1", "x = 1"),
        ("%%bash\nx=1", ""),
        ("x = (a\n     %b)", "x = a % b"),
    ],
)
def test_magics_are_blanked(source, code):
    tree, _ = notebook(cell(source))
    assert ast.unparse(tree.parse("n.ipynb")) == code
    assert not tree.was_repaired("n.ipynb")


def test_a_notebook_on_one_line():
    tree, _ = notebook(cell("a = 1\nb = 2"), {"cell_type": "code", "source": "c = 3\nd = 4"}, indent=None)
    assert tree.lines("n.ipynb") == ["a = 1", "b = 2", "c = 3", "d = 4"]
    assert tree.file_line("n.ipynb", 4) == 1


def test_format_3():
    raw = json.dumps({"worksheets": [{"cells": [{"cell_type": "code", "input": ["a = 1"]}]}]})
    assert SourceTree.from_files({"n.ipynb": raw.encode()}).text("n.ipynb") == "a = 1\n"


def test_a_broken_cell_spares_the_others():
    tree, _ = notebook(cell("a = f("), cell("b += 1"))
    assert ast.unparse(tree.parse("n.ipynb").body[-1]) == "b += 1"


def test_something_else_is_named():
    tree = SourceTree.from_files({"n.ipynb": b"version https://git-lfs.github.com/spec/v1"})
    assert (tree.parse("n.ipynb"), tree.unreadable) == (None, (("n.ipynb", "not a Jupyter notebook"),))
