"""Source from a folder, and its releases from git.

A checkout's git configuration can name programs to run. So only plumbing is used, which runs no hook or filter
(`git archive` would), and every transport is off, since a partial clone fetches what it lacks on demand.
"""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from bot.cli.output import notice
from bot.source import Limits, SourceError, SourceTree
from bot.source.selection import SKIPPED_FOLDERS, Allowance, Exclusions, kind_of

_GIT_SECONDS = 60
_REGULAR_FILES = (b"100644", b"100755")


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
            wanted = mode in _REGULAR_FILES and path not in excluded and not any(f in SKIPPED_FOLDERS for f in folders)
            if wanted and (kind := kind_of(file)):
                blobs[path] = kind, blob
        # Sizes come first, and only for source: a partial clone may lack the large data files.
        rows = self._git("cat-file", "--batch-check", lines=[blob for _, blob in blobs.values()]).splitlines()
        kept = {
            path: blob
            for (path, (kind, blob)), row in zip(blobs.items(), rows, strict=True)
            if not row.endswith(b"missing") and allowance.admits_file(path, kind, int(row.split()[2]))
        }
        return SourceTree.from_files(dict(zip(kept, self._contents(list(kept.values())), strict=True)))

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

    def _contents(self, blobs: list[bytes]) -> list[bytes]:
        stream, position, contents = self._git("cat-file", "--batch", lines=blobs), 0, []
        for _ in blobs:
            start = stream.index(b"\n", position) + 1
            size = int(stream[position:start].split()[2])
            contents.append(stream[start : start + size])
            position = start + size + 1
        return contents

    def _git(self, *arguments: str, lines: list[bytes] | None = None) -> bytes:
        import subprocess

        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment.update(GIT_ALLOW_PROTOCOL="", GIT_NO_LAZY_FETCH="1", GIT_NO_REPLACE_OBJECTS="1")
        try:
            done = subprocess.run(
                ["git", "--no-pager", "-c", "core.fsmonitor=false", "-C", os.path.abspath(self._root), *arguments],
                input=b"".join(line + b"\n" for line in lines or ()),
                env=environment,
                capture_output=True,
                timeout=_GIT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SourceError(f"git {arguments[0]} did not finish.") from error
        if done.returncode:
            raise SourceError(f"git {arguments[0]} failed; the clone may be partial or damaged.")
        return done.stdout
