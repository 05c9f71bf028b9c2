"""Finds the file that someone means by a path that they typed."""

from __future__ import annotations

import posixpath
import re

from bot.model.packages import path_in_package
from bot.source import SourceTree


def files_named(tree: SourceTree, typed: str) -> list[str]:
    """The Python file or notebook with that path, or else those whose path ends with it."""
    path = posixpath.normpath(typed.replace("\\", "/"))
    if (inside := path.lstrip("/")) in tree.python_paths:
        return [inside]
    if found := [one for one in tree.python_paths if one.endswith(f"/{inside}")]:
        return found
    if not re.match(r"(?:[A-Za-z]:|~)?/", path):
        return []
    # As a traceback prints it. In an installed package, only the whole path there can be this repository's.
    if installed := path_in_package(path):
        return [one for one in tree.python_paths if f"/{one}".endswith(f"/{installed}")]
    return sorted((one for one in tree.python_paths if path.endswith(f"/{one}")), key=len)[-1:]
