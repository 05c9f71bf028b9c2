"""Runs git on a checkout that may be anybody's.

A checkout's git configuration can name programs to run. So only plumbing is used, which runs no hook or filter
(`git archive` would), and every transport is off, since a partial clone fetches what it lacks on demand.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from bot.source import SourceError
from bot.source.selection import Allowance, kind_of

REGULAR_FILES = (b"100644", b"100755")
_GIT_SECONDS = 60


class GitRefused(SourceError):
    def __init__(self, command: str, status: int, said: str) -> None:
        super().__init__(f"git {command} failed; the clone may be partial or damaged.")
        self.status, self.said = status, said


def git(root: Path, *arguments: str, lines: list[bytes] | None = None) -> bytes:
    import subprocess

    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment.update(GIT_ALLOW_PROTOCOL="", GIT_NO_LAZY_FETCH="1", GIT_NO_REPLACE_OBJECTS="1")
    try:
        done = subprocess.run(
            ["git", "--no-pager", "-c", "core.fsmonitor=false", "-C", os.path.abspath(root), *arguments],
            input=b"".join(line + b"\n" for line in lines or ()),
            env=environment,
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except FileNotFoundError as error:
        raise SourceError("git is not installed, or not on the PATH.") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SourceError(f"git {arguments[0]} did not finish.") from error
    if done.returncode:
        raise GitRefused(arguments[0], done.returncode, os.fsdecode(done.stderr).partition("\n")[0])
    return done.stdout


def entries(root: Path, commit: str) -> Iterator[tuple[bytes, str, bytes]]:
    """The mode, path and object name of each file and submodule."""
    for entry in git(root, "ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
        details, _, path = entry.partition(b"\t")
        mode, _, name = details.split()
        yield mode, os.fsdecode(path), name


def read_source(
    root: Path, blobs: dict[str, bytes], allowance: Allowance, on_missing: Callable[[str], None] = lambda path: None
) -> dict[str, bytes]:
    """By path. Sizes come first, so that nothing over the allowance is read; a partial clone may lack a file."""
    rows = git(root, "cat-file", "--batch-check", lines=list(blobs.values())).splitlines()
    kept = {}
    for (path, blob), row in zip(blobs.items(), rows, strict=True):
        if row.endswith(b"missing"):
            on_missing(path)
        elif allowance.admits_file(path, kind_of(path.rpartition("/")[2]) or "", int(row.split()[2])):
            kept[path] = blob
    return dict(zip(kept, _contents(root, list(kept.values())), strict=True))


def _contents(root: Path, blobs: list[bytes]) -> list[bytes]:
    stream, position, found = git(root, "cat-file", "--batch", lines=blobs), 0, []
    for _ in blobs:
        start = stream.index(b"\n", position) + 1
        size = int(stream[position:start].split()[2])
        found.append(stream[start : start + size])
        position = start + size + 1
    return found
