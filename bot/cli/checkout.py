"""Source from a folder, and its releases from git."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from bot.cli.git import REGULAR_FILES, contents, git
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
            names = self._git("for-each-ref", "--merged=HEAD", "--format=%(refname:strip=2)", "refs/tags")
        except SourceError:  # no git, no commit yet, or another user's checkout
            return []
        return os.fsdecode(names).splitlines()

    def tree(self, tag: str | None) -> SourceTree:
        if tag is None:
            return SourceTree.from_folder(self._root, self._exclude)
        excluded, allowance = Exclusions(self._exclude), Allowance(Limits())
        blobs = {}
        for entry in self._git("ls-tree", "-r", "-z", f"refs/tags/{tag}").split(b"\0")[:-1]:
            details, _, name = entry.partition(b"\t")
            mode, _, blob = details.split()
            path = os.fsdecode(name)
            *folders, file = path.split("/")
            wanted = mode in REGULAR_FILES and path not in excluded and not any(f in SKIPPED_FOLDERS for f in folders)
            if wanted and (kind := kind_of(file)):
                blobs[path] = kind, blob
        # Sizes come first, and only for source: a partial clone may lack the large data files.
        rows = self._git("cat-file", "--batch-check", lines=[blob for _, blob in blobs.values()]).splitlines()
        kept = {
            path: blob
            for (path, (kind, blob)), row in zip(blobs.items(), rows, strict=True)
            if not row.endswith(b"missing") and allowance.admits_file(path, kind, int(row.split()[2]))
        }
        return SourceTree.from_files(dict(zip(kept, contents(self._root, list(kept.values())), strict=True)))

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

    def _git(self, *arguments: str, lines: list[bytes] | None = None) -> bytes:
        return git(self._root, *arguments, lines=lines)
