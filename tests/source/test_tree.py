import os
import pickle

import pytest

from bot.source import Limits, SourceError, SourceTree


def folder(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    return root


def test_only_what_the_analysis_needs_is_kept(tmp_path):
    kept = ["a.py", "c.yaml", "c.yml", "d.json", "env/grid.py", "go.sh", "n.ipynb", "requirements-dev.txt"]
    dropped = ["w.pth", "notes.txt", "._a.py", ".git/h.py", "x/site-packages/t.py", "node_modules/p.json"]
    dropped += ["myenv/pyvenv.cfg", "myenv/bin/activate.py"]
    folder(tmp_path, dict.fromkeys(kept + dropped, b"") | {"labels.json": b" " * 300_000})
    tree = SourceTree.from_folder(tmp_path)
    assert (tree.paths, tree.limits, tree.unreadable) == (tuple(kept), (), ())
    assert tree.python_paths == ("a.py", "env/grid.py", "n.ipynb")
    assert "a.py" in tree
    assert "w.pth" not in tree


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        ("old", {"old/a.py", "src/old/b.py"}),
        ("/old/", {"old/a.py"}),
        ("old/**", {"old/a.py"}),
        ("**/old/*.py", {"old/a.py", "src/old/b.py"}),
        ("src/**/*_test.py", {"src/c_test.py"}),
        ("*_test.py", {"src/c_test.py"}),
        ("", set()),
    ],
)
def test_exclude(tmp_path, pattern, gone):
    paths = {"old/a.py", "src/old/b.py", "src/c_test.py", "older.py"}
    assert set(SourceTree.from_folder(folder(tmp_path, dict.fromkeys(paths, b"")), [pattern]).paths) == paths - gone


def test_links_never_leave_the_folder(tmp_path):
    folder(tmp_path, {"outside/x.py": b"x = 1", "repo/a.py": b"a = 1", "repo/b.py": b"b = 1"})
    repo = tmp_path / "repo"
    (repo / "link.py").symlink_to(tmp_path / "outside/x.py")
    (repo / "dir").symlink_to(tmp_path / "outside")
    os.mkfifo(repo / "pipe.py")
    tree = SourceTree.from_folder(repo)
    assert tree.paths == ("a.py", "b.py")
    assert tree.read("../outside/x.py") == b""
    (repo / "a.py").unlink()
    (repo / "a.py").symlink_to(tmp_path / "outside/x.py")
    (repo / "b.py").unlink()
    assert (tree.text("a.py"), tree.parse("a.py"), tree.parse("b.py")) == ("", None, None)
    assert tree.unreadable == (("a.py", "a symbolic link"), ("b.py", "No such file or directory"))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SourceError, match="nowhere: No such file"):
        SourceTree.from_folder(tmp_path / "nowhere")


def test_a_limit_gives_a_partial_folder_that_says_so(tmp_path):
    folder(tmp_path, {"a.py": b"", "big.py": b"#" * 11, "d/d/d/deep.py": b""})
    tree = SourceTree.from_folder(tmp_path, limits=Limits(depth=2, python_file_bytes=10))
    assert (tree.paths, tree.unreadable, len(tree.limits)) == (("a.py",), (("big.py", "larger than 10 bytes"),), 2)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\xef\xbb\xbfx = 1\r\n", "x = 1\r\n"),
        ("#!/bin/python\n# coding: gbk\nx = '模型'\n".encode("gbk"), "#!/bin/python\n# coding: gbk\nx = '模型'\n"),
        (b"x = 1\n# coding: latin-1\ny = '\xe9'", "x = 1\n# coding: latin-1\ny = '\udce9'"),
        (b"# coding: nonsense\nx = 1", "# coding: nonsense\nx = 1"),
        (b"# coding: rot13\nx = 1", "# coding: rot13\nx = 1"),
        (b"# coding: utf-16\nx = 1", "# coding: utf-16\nx = 1"),
    ],
)
def test_text_is_decoded_as_python_would_and_encodes_back(data, text):
    tree = SourceTree.from_files({"a.py": data})
    assert tree.text("a.py") == text
    assert text.encode(tree.encoding("a.py"), "surrogateescape") == tree.read("a.py") == data
    assert tree.parse("a.py").body
    assert not tree.was_repaired("a.py")


def test_lines_agree_with_the_parser():
    tree = SourceTree.from_files({"a.py": "a = '\u2028'\r\n\x0cb = 2\rc = 3\n".encode()})
    assert tree.lines("a.py") == ["a = '\u2028'", "\x0cb = 2", "c = 3"]
    assert [statement.lineno for statement in tree.parse("a.py").body] == [1, 2, 3]


def test_an_overlay_shares_unchanged_files():
    tree = SourceTree.from_files({"a.py": b"a = 1", "b.py": b"b = 1"})
    overlay = tree.with_files({"b.py": b"b = 2", "c.py": b""})
    assert overlay.parse("a.py") is tree.parse("a.py")
    assert (tree.text("b.py"), overlay.text("b.py"), overlay.paths) == ("b = 1", "b = 2", ("a.py", "b.py", "c.py"))


def test_pickling(tmp_path):
    tree = SourceTree.from_folder(folder(tmp_path, {"a.py": b"a = 1"})).with_files({"b.py": b"b = 1"})
    tree.parse("a.py")
    copy = pickle.loads(pickle.dumps(tree))
    assert [copy.text(path) for path in copy.paths] == ["a = 1", "b = 1"]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("/home/u/proj-master/gan/train.py", ["gan/train.py"]),
        ("train.py", ["gan/train.py", "vae/train.py"]),
        ("D:\\P\\VAE\\Train.py", ["vae/train.py"]),
        ("/p/gan/init.py", ["gan/__init__.py"]),
        ("D:/p/gan_ops.py", ["gan/_ops.py"]),
        ("/p/strain.py", []),
        ("", []),
    ],
)
def test_match_frame(printed, expected):
    tree = SourceTree.from_files(dict.fromkeys(["gan/train.py", "vae/train.py", "gan/__init__.py", "gan/_ops.py"], b""))
    assert tree.match_frame(printed) == expected
