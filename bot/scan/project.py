"""Finds the project that the given paths belong to: a write and its save are often in different files."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from bot.source import SourceError
from bot.source.selection import ENVIRONMENT_MARKERS, SKIPPED_FOLDERS

# In order of precedence: annotations and the configuration go by the repository's root.
_ROOT_MARKERS: Final = ((".git",), (".github",), ("pyproject.toml", "setup.py", "setup.cfg"))


@dataclass(frozen=True)
class Project:
    root: Path
    paths: tuple[str, ...]  # relative to the root
    strangers: tuple[str, ...] = ()  # patterns for what only shares the root, as installed packages do


def project_of(given: Sequence[Path]) -> Project:
    """Raises SourceError for a path that is missing, and for paths in several projects."""
    for path in given:
        if not os.path.exists(path):
            raise SourceError(f"{path} does not exist.")
    paths = [Path(os.path.realpath(path)) for path in given]
    found = [_root_of(path if path.is_dir() else path.parent) for path in paths]
    root = min((folder for folder, _ in found), key=lambda folder: len(folder.parts))
    if strays := [folder for folder, _ in found if not folder.is_relative_to(root)]:
        raise SourceError(f"the paths are in different projects, {root} and {strays[0]}. Scan one at a time.")
    relative = tuple("/".join(path.relative_to(root).parts) for path in paths)
    if not all(is_shared for _, is_shared in found):
        return Project(root, relative)
    packages = {path.partition("/")[0] for path in relative}
    try:
        names = os.listdir(root)
    except OSError as error:
        raise SourceError(f"cannot list {root}: {error.strerror}.") from error
    return Project(root, relative, tuple(f"/{glob.escape(name)}" for name in names if name not in packages))


def _root_of(folder: Path) -> tuple[Path, bool]:
    """Also whether the root holds unrelated things beside the folder's package."""
    above = list(_enclosing(folder))
    for markers in _ROOT_MARKERS:
        for candidate in above:
            if any(os.path.exists(candidate / marker) for marker in markers):
                return candidate, False
    if (current := Path.cwd()) in above and not os.path.exists(current / "__init__.py"):
        return current, False
    top = folder
    while os.path.exists(top / "__init__.py") and top != top.parent:
        top = top.parent
    return top, top != folder


def _enclosing(folder: Path) -> Iterator[Path]:
    """The folder and those above it, as far as a tree rooted there would still list it."""
    for candidate in (folder, *folder.parents[:-1]):
        is_environment = any(os.path.exists(candidate / marker) for marker in ENVIRONMENT_MARKERS)
        if candidate.name in SKIPPED_FOLDERS or (is_environment and candidate != folder):
            return
        yield candidate
