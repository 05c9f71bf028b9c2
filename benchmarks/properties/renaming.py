"""Gives a repository's functions, classes and files meaningless names."""

import builtins
import hashlib
import keyword
import re
import sys
from functools import cache
from pathlib import Path

import bot.autograd
from bot.autograd.ops.table import op_names
from bot.source import SourceTree

from .checking import Checker

WORD = re.compile(r"[A-Za-z_]\w*")
DEFINED = re.compile(r"^\s*(?:def|class) +(\w+)", re.MULTILINE)
IMPORTED = re.compile(r"^\s*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)


@cache
def reserved():
    """Names that Python or a library looks up, so that changing them would change the program."""
    folder = Path(bot.autograd.__file__).parent
    summaries = {word for path in folder.glob("summaries/*") for word in WORD.findall(path.read_text())}
    methods = {name for kind in (str, list, dict, set, builtins) for name in dir(kind)}
    tensors = {
        "backward",
        "cuda",
        "cpu",
        "data",
        "size",
        "shape",
        "item",
        "numpy",
        "dim",
        "grad",
        "py",
        "ipynb",
        "json",
    }
    return frozenset({*keyword.kwlist, *sys.stdlib_module_names, *op_names(), *summaries, *methods, *tensors})


def new_names(tree, seed):
    texts = [tree.text(path) for path in tree.python_paths]
    modules = {part for path in tree.python_paths for part in path.removesuffix(".py").split("/")}
    own = {name for text in texts for name in DEFINED.findall(text)} | {Path(path).stem for path in tree.python_paths}
    for source, names in (found for text in texts for found in IMPORTED.findall(text)):
        if not source.startswith(".") and (source or names).partition(".")[0].partition(" ")[0] not in modules:
            own -= set(WORD.findall(f"{source} {names}"))
    kept = (name for name in own - reserved() if WORD.fullmatch(name) and not name.endswith("_"))
    return {name: "q" + hashlib.sha256(f"{seed}{name}".encode()).hexdigest()[:9] for name in kept}


def renamed(tree, seed):
    """The new tree, and each file's new path. Configs and strings follow, since they pick classes by name."""
    names = new_names(tree, seed)

    def change(text):
        return WORD.sub(lambda match: names.get(match[0], match[0]), text)

    paths = {path: change(path) for path in tree.paths if not path.endswith(".ipynb")}
    files = {new: change(tree.text(old)).encode(errors="replace") for old, new in paths.items()}
    return SourceTree.from_files(files), paths


def changed_by_renaming(tree, writes, seed):
    """The writes whose outcome differs, with both rulings."""
    tree = SourceTree.from_files({path: tree.read(path) for path in tree.paths if not path.endswith(".ipynb")})
    other, paths = renamed(tree, seed)
    before, after = Checker(tree), Checker(other)
    pairs = (
        (one, before.ruling(one.path, one.line), after.ruling(paths[one.path], one.line))
        for one in writes
        if one.path in paths
    )
    return [(write, old, new) for write, old, new in pairs if old.outcome != new.outcome]
