import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.source import SourceTree

WRITE = "out += x"


def parse(source):
    tree = SourceTree.from_files({"a.py": source.encode("utf-8", "surrogateescape")})
    return tree, tree.parse("a.py")


def writes(source):
    """The source text at the place that the tree gives for each augmented assignment."""
    tree, module = parse(source)
    nodes = [node for node in ast.walk(module) if isinstance(node, ast.AugAssign)]
    lines = [line.encode("utf-8", "surrogateescape") for line in tree.lines("a.py")]
    return [lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode() for node in nodes]


@pytest.mark.parametrize(
    "source",
    [
        'print "a", b\nout += x\n',
        'if a: print"a"; out += x\n',
        "print 'a %s' % (b,\n  c)\nexec code in scope\nout += x\n",
        "try:\n    print f()\nexcept (A, B), e:\n    out += x\n",  # the handler alone is sound Python 3.14
        "y = x.cuda(async=True); out += x\n",
        "if a <> 0777 + 10L:\n    raise E, `a` + ur'b'\nout += x\n",
        "def f():\n\ty = 1\n        out += x\n",
        "def f():\n    y = 1\n\tout += x\n",
        "def f():\n        y = 1\n\tout += x\n",
        "def f():\n<<<<<<< HEAD\n    out += x\n=======\n    out += y\n>>>>>>> branch\n",
        "def f():\n    y = g(1,\n    out += x\n",
        "def f():\n    y = 'open\n    out += x\n",
        "def f():\n    y = g(1))\n    out += x\n",
        "def f():\n    y = 1\n      out += x\n",
        "def f():\n    y = 1\n  out += x\n",
        "def f():\n\ndef g():\n    out += x\n",
        "def f((a, b), c):\n    out += x\n",
        "for a in b\n    out += x\n",
        "else:\n    out += x\n",
        "try:\n    out += x\ny = 1\n",
        "Usage: run this file!\ny = 1，2\nout += x\n",
        "y = 1\0\nout += x\n",
        "def f():\n\xa0\xa0out += x\n",
        "y = 1\r\nprint y\r\nout += x\r\n",
        'out += x\n"""never closed\ntext\n',
    ],
)
def test_sound_statements_keep_their_place(source):
    assert writes(source) == [WRITE]
    assert parse(source)[0].was_repaired("a.py")


def test_undecodable_bytes_keep_the_columns():
    assert writes("y = '\udcc4\udce3é'; out += x\n") == [WRITE]


def test_python2_statements_keep_their_calls_and_strings():
    _, module = parse('print net(x)\ny = x.cuda(async=True)\ns = "print a <> b"\n')
    assert ast.unparse(module) == "(print, net(x))\ny = x.cuda(asyn_=True)\ns = 'print a <> b'"


def test_a_method_with_a_broken_header_stays_a_method():
    _, module = parse("class A:\n    def f(self, a b):\n        return 1\n    def g(self):\n        return 2\n")
    assert [method.name for method in module.body[0].body] == ["f", "g"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("x = " + "1 + " * 50_000 + "1", "nested too deeply to parse"),
        ("x\0 \0=\0 \0" * 5, "not a text file that Python can read"),
        ("not python at all!\n" * 100, "syntax error on line 1"),
    ],
    ids=["deep", "binary", "prose"],
)
def test_a_hopeless_file_is_named(source, reason):
    tree, module = parse(source)
    assert (module, tree.unreadable) == (None, (("a.py", reason),))


def test_warnings_stay_silent(recwarn):
    assert parse("x = '\\d'\n")[1].body
    assert not recwarn


PIECES = [
    "\n",
    "\n",
    "    ",
    "\t",
    "\x0c",
    "if a:",
    "else:",
    "try:",
    "def f(",
    "(",
    ")",
    "]",
    '"',
    "'''",
    "\\",
    "#",
    "print ",
    "x",
    " = ",
    "`",
    "\0",
    "\r",
    "<<<<<<<",
    "=======",
    ">>>>>>>",
]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_damage_below_never_moves_a_statement_above(damage):
    tree, module = parse(f"{WRITE}\npass\n{damage}")
    assert (module is None or bool(tree.dropped_lines("a.py"))) == bool(tree.unreadable)
    if module is not None:
        assert (ast.unparse(module.body[0]), module.body[0].lineno) == (WRITE, 1)
