"""Files written for a later Python than the host's, and statements that no repair can save."""

import ast

import pytest

from bot.doctor import diagnose
from bot.report import parse_report
from bot.source import SourceTree
from tests.fixes.patching import script_in
from tests.programs.runner import run


def tree_of(text):
    return SourceTree.from_files({"model.py": text.encode()})


@pytest.mark.parametrize(
    "text",
    [
        "def add[T](a: T, b: T) -> T:\n    return seen\n",
        "async def add[T: (int, list[str]), *Ts, **P] (a):\n    return seen\n",
        "def add[\n    T,  # the item's type]\n](a):\n    return seen\n",
        "class Box[T]:\n    item = seen\n",
        "class Box[T](Base[T]):\r\n    item = seen\r\n",
        "type Pair[T] = tuple[T, seen]\n",
        'print(f"{names["a"]} {seen}")\n',
        "print(f'{{{names['a']:>{width}}}} {seen['it']}')\n",
        'print(f"{"\\n".join(seen)}")\n',
        'print(f"{names["it\'s {"]} {seen}", "{")\n',
        'print(f"{names["a"]} {names[\'b\']} {seen}")  # "\n',
        'query = t"{seen}"\n',
    ],
)
def test_newer_syntax_is_read_with_every_name_in_its_place(text):
    tree = tree_of(text)
    name = next(node for node in ast.walk(tree.parse("model.py")) if getattr(node, "id", "") == "seen")
    assert tree.lines("model.py")[name.lineno - 1][name.col_offset : name.end_col_offset] == "seen"
    assert tree.unreadable == ()


def test_a_dropped_statement_is_reported():
    tree = tree_of("x = 1\ny = = 2\nz = 3\n")
    assert tree.dropped_lines("model.py") == (2,)
    assert tree.unreadable == (("model.py", "syntax error, so left out: line 2"),)


@pytest.mark.parametrize(
    ("reader", "safety"), [('print(f"{dict(a=skip)["a"]}")', "safe"), ("print(skip $ 1)", "review")]
)
def test_a_reader_that_the_host_cannot_parse_still_sees_the_write(tmp_path, reader, safety):
    body = "y = skip = nn.Linear(2, 2)(torch.ones(2)).sigmoid()\ny += 1\nREADER = 0\ny.sum().backward()\n"
    script = script_in(tmp_path, body)
    stderr = run(script).stderr
    script.write_text(script.read_text().replace("READER = 0", reader))

    fix = diagnose(parse_report(stderr), SourceTree.from_folder(tmp_path)).findings[0].fix

    assert ".sigmoid().clone()" in fix.diff
    assert fix.safety == safety


@pytest.mark.parametrize("text", ['t"{y.add_(1)!r}"', 't"{1:{y.add_(1).dim()}}"', 'f"{1:{y.add_(1).dim()}}"'])
def test_a_write_within_a_string_is_located(tmp_path, text):
    script = script_in(tmp_path, "y = nn.Linear(2, 2)(torch.ones(2)).sigmoid()\nnote = y.add_(1)\ny.sum().backward()\n")
    stderr = run(script).stderr
    script.write_text(script.read_text().replace("y.add_(1)", text))

    diagnosis = diagnose(parse_report(stderr), SourceTree.from_folder(tmp_path))

    assert (diagnosis.verdict, diagnosis.findings[0].write.code) == ("located", f"note = {text}")


def test_a_template_string_still_sees_the_write_to_a_tensor_that_it_keeps(tmp_path):
    body = "y = nn.Linear(2, 2)(torch.ones(2)).sigmoid()\nnote = 0\ny += 1\nprint(note)\ny.sum().backward()\n"
    script = script_in(tmp_path, body)
    stderr = run(script).stderr
    script.write_text(script.read_text().replace("note = 0", 'note = t"{y}"'))

    fix = diagnose(parse_report(stderr), SourceTree.from_folder(tmp_path)).findings[0].fix

    assert ".sigmoid().clone()" in fix.diff
