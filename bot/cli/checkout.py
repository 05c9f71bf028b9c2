"""Source from a folder, and its releases from git."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from bot.cli.git import REGULAR_FILES, entries, git, read_source
from bot.cli.output import notice
from bot.source import Limits, SourceError, SourceTree
from bot.source.selection import SKIPPED_FOLDERS, Allowance, Exclusions, kind_of


class Checkout:
    def __init__(self, root: Path) -> None:
        self._root = root

    def tags(self) -> list[str]:
        """Those that are ancestors of HEAD. A folder inside a larger repository has none."""
        if not os.path.exists(self._root / ".git"):
            return []
        try:
            names = git(self._root, "for-each-ref", "--merged=HEAD", "--format=%(refname:strip=2)", "refs/tags")
        except SourceError:  # no git, no commit yet, or another user's checkout
            return []
        return os.fsdecode(names).splitlines()

    def tree(self, tag: str | None) -> SourceTree:
        if tag is None:
            return SourceTree.from_folder(self._root, self._exclude)
        excluded, blobs = Exclusions(self._exclude), {}
        for mode, path, blob in entries(self._root, f"refs/tags/{tag}"):
            *folders, file = path.split("/")
            if mode in REGULAR_FILES and path not in excluded and SKIPPED_FOLDERS.isdisjoint(folders) and kind_of(file):
                blobs[path] = blob
        return SourceTree.from_files(read_source(self._root, blobs, Allowance(Limits())))

    def permalink(self, tag: str | None) -> None:
        """A working tree need not match any commit."""

    @cached_property
    def _exclude(self) -> tuple[str, ...]:
        if not os.path.isdir(self._root / ".github"):
            return ()
        from bot.app.answering.config import ConfigError, load_config

        try:
            return load_config(self._root).exclude
        except ConfigError as error:
            notice(f"warning: {error}")
            return error.usable.exclude
