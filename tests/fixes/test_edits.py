"""An edit changes its own bytes and no others, and its diff applies with git."""

import ast
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.fixes import propose_for_line
from bot.fixes.diff import unified_diff
from bot.fixes.editor import Editor
from bot.fixes.edits import Unfit, apply
from bot.fixes.rewrites import spelled_out, without_flag
from bot.model.diagnosis import FileChange, Fix
from bot.source import SourceTree
from tests.fixes.patching import git_apply

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
ENCODINGS = {
    "utf-8": ("", "é中\u2028\x0c\x85"),
    "utf-8-sig": ("", "é中😀"),
    "latin-1": ("# coding: latin-1", "éÿ"),
    "gbk": ("# -*- coding: gbk -*-", "中文"),
    "shift_jis": ("# coding: shift_jis", "表ソ"),
    "broken": ("", "\udcff\udce9"),
}


def edited(source, change, path="a.py"):
    tree = SourceTree.from_files({path: source.encode()})
    editor = Editor(tree, path)
    return apply(tree, change(editor, editor.module.body))[path].decode()


@st.composite
def files(draw):
    """A file with a write on line 5, and what it is to be after the fix."""
    encoding = draw(st.sampled_from(sorted(ENCODINGS)))
    cookie, alphabet = ENCODINGS[encoding]
    word, indent = draw(st.text(alphabet + "a ", max_size=4)), draw(st.sampled_from(["  ", "    ", "\t"]))
    old, new = draw(
        st.sampled_from(
            [
                (f"y *= f('{word}') + 1", f"y = y * (f('{word}') + 1)"),
                (f"y.add_(f('{word}'))", f"y = y.add(f('{word}'))"),
                (f"y = g('{word}', y, inplace=True)", f"y = g('{word}', y, inplace=False)"),
                ("y[:, 0] = 1", f"y = y.clone()\n{indent}y[:, 0] = 1"),
            ]
        )
    )
    legacy = draw(st.sampled_from(["pass", f"print '{word}', 10L"]))
    ending, last = draw(st.sampled_from(["\n", "\r\n"])), draw(st.sampled_from(["", "\n", "\n\n"]))

    def content(statement):
        lines = [cookie, "def f(x):", f"{indent}{legacy}", f"{indent}y = x.exp()", f"{indent}{statement}  # {word} "]
        text = "\n".join([*lines, f"{indent}return y"]) + last
        return text.replace("\n", ending).encode(encoding.replace("broken", "utf-8"), "surrogateescape")

    return content(old), content(new)


@quick
@given(files(), st.sampled_from(["a.py", "my models/net.py", "模型/net.py", 'odd"name\t.py']))
def test_every_other_byte_stays(tmp_path_factory, contents, path):
    before, after = contents
    fix = propose_for_line(SourceTree.from_files({path: before}), path, 5)
    assert fix.changes == (FileChange(path, before, after),)
    folder = tmp_path_factory.mktemp("tree")
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_bytes(before)
    git_apply(fix.diff, folder)
    assert (folder / path).read_bytes() == after


SIGNS = ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["b", "2", "c.d", "e[0]", "f()", "'é'"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from([*SIGNS, "<", "and", "or"]), inner),
        st.builds(str.format, st.sampled_from(["-{}", "~{}", "({})", "({}  # a += (\n)", "(not {})"]), inner),
        st.builds("({0}) if {1} else {0}".format, inner, st.just("b")),
    ),
    max_leaves=4,
)


@settings(quick, max_examples=300)
@given(
    st.sampled_from(["a", "self.a", "a[i - 1]", "(a)"]),
    st.sampled_from(SIGNS),
    st.sampled_from(["", " ", " \\\n  "]),
    st.builds(str.format, st.sampled_from(["{}", "{}", "not {}", "{}, b", "lambda: {}"]), EXPRESSIONS),
)
def test_the_right_hand_side_stays_one_operand(target, sign, space, value):
    source = f"{target} {sign}={space}{value}\n"
    (old,) = ast.parse(source).body
    (new,) = ast.parse(edited(source, lambda editor, body: spelled_out(editor, body[0]))).body
    assert ast.unparse(new.targets[0]) == ast.unparse(new.value.left) == ast.unparse(old.target)
    assert (type(new.value.op), ast.dump(new.value.right)) == (type(old.op), ast.dump(old.value))


def test_a_target_with_an_effect_is_not_written_twice():
    with pytest.raises(Unfit):
        edited("a[next(it)] += 1\n", lambda editor, body: spelled_out(editor, body[0]))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(inplace=True)", "f()"),
        ("f(True)", "f()"),
        ("f(inplace=True, p=1)", "f(p=1)"),
        ("f(1, inplace=True,)", "f(1,)"),
        ("f((1), inplace=True)", "f((1), inplace=False)"),
        ("f(1,  # rate\n  inplace=True)", "f(1,  # rate\n  inplace=False)"),
        ("f(inplace=True,)", "f(inplace=False,)"),
        ("f(1, inplace=(True))", "f(1)"),
    ],
)
def test_dropping_a_flag(before, after):
    def change(editor, body):
        call = body[0].value
        return [without_flag(editor, call, call.args[-1] if call.args else None)]

    assert edited(before, change) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(k=1)"),
        ("f(a,)", "f(a, k=1,)"),
        ("f((a))", "f((a), k=1)"),
        ("f(a, **b)", "f(a, k=1, **b)"),
        ("f(\n    a,\n)", "f(\n    a,\n    k=1,\n)"),
        ("f(\n    a  # )\n)", "f(\n    a, k=1  # )\n)"),
    ],
)
def test_adding_a_keyword(before, after):
    assert edited(before, lambda editor, body: [editor.add_keyword(body[0].value, "k=1")]) == after


@pytest.mark.parametrize("last", ["", "\r\n"])
def test_moving_a_statement_to_the_end_keeps_the_ending(last):
    def change(editor, body):
        removal, lines = editor.cut(body[1])
        return [removal, editor.after(body[2], lines)]

    assert edited(f"a\r\nf(1,\r\n  2)  # b\r\nc{last}", change) == f"a\r\nc\r\nf(1,\r\n  2)  # b{last}"


def test_overlapping_edits_are_refused():
    with pytest.raises(Unfit):
        edited("abc\n", lambda editor, body: [editor.replace(body[0], "x"), editor.insert((1, 1), "y")])


def test_a_diff_of_a_file_with_bare_carriage_returns_applies(tmp_path):
    change = FileChange("a.py", b"a\rb += 1\rc", b"a\rb = b + 1\rc")
    (tmp_path / "a.py").write_bytes(change.before)
    git_apply(unified_diff([change]), tmp_path)
    assert (tmp_path / "a.py").read_bytes() == change.after


def notebook(statement, **options):
    cells = [["%time pass\n", "y = x.exp()\n", *statement], ["y"]]
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]}, **options).encode()


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (['y += f("é\\\\")\n', "z = 1"], ['y = y + f("é\\\\")\n', "z = 1"]),
        (['y[:, 0] = f("é")'], ["y = y.clone()\n", 'y[:, 0] = f("é")']),
    ],
)
def test_a_notebook_is_written_as_jupyter_would(before, after, ensure_ascii):
    tree = SourceTree.from_files({"a.ipynb": notebook(before, indent=1, ensure_ascii=ensure_ascii)})
    fix = propose_for_line(tree, "a.ipynb", 8)
    assert fix.changes[0].after == notebook(after, indent=1, ensure_ascii=ensure_ascii)


def test_a_notebook_on_one_line_gets_no_diff():
    tree = SourceTree.from_files({"a.ipynb": notebook(["y += 1"])})
    assert tree.lines("a.ipynb")[2] == "y += 1"
    assert not isinstance(propose_for_line(tree, "a.ipynb", 3), Fix)
