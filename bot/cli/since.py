"""The tree that `scan --since REF` compares with.

The files are compared here and not by `git diff`, which would run the repository's filters on them.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bot.cli.git import REGULAR_FILES, GitRefused, entries, git, read_source
from bot.source import Limits, SourceError, SourceTree
from bot.source.selection import SKIPPED_FOLDERS, Allowance, Exclusions, kind_of

_SUBMODULE = b"160000"
_DEEPEN = "This clone is shallow: run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."


class _Blob(NamedTuple):
    repository: Path
    name: bytes


def branch_point(root: Path, ref: str) -> str:
    """The merge base, so that what `ref` has gained since is not taken for part of the change."""
    if not ref or ref.startswith("-") or not ref.isprintable():
        raise SourceError(f"--since takes a branch, tag or commit, not {ref!r}.")
    try:
        is_shallow = git(root, "rev-parse", "--is-shallow-repository").strip() == b"true"
    except GitRefused as error:
        raise SourceError(f"--since needs a git repository at {root}. git says: {error.said}") from error
    if (head := _commit(root, "HEAD")) is None:
        raise SourceError("--since needs a commit to compare with, and this branch has none yet. Scan without it.")
    if (commit := _commit(root, ref)) is None:
        advice = _DEEPEN if is_shallow else "Check its spelling, or fetch it."
        advice = f"Did you mean origin/{ref}?" if _commit(root, f"origin/{ref}") else advice
        raise SourceError(f"--since {ref}: this repository has no such branch, tag or commit. {advice}")
    try:  # during a merge, the working tree has the work of both sides
        return git(root, "merge-base", commit, head, *filter(None, [_commit(root, "MERGE_HEAD")])).decode().strip()
    except GitRefused as error:
        advice = _DEEPEN if is_shallow else error.said or "Their histories are unrelated."
        raise SourceError(f"--since {ref}: it has no commit in common with HEAD. {advice}") from error


def _commit(root: Path, ref: str) -> str | None:
    try:  # in two steps, since a suffix would become part of a pattern such as `:/text`
        named = git(root, "rev-parse", "--verify", "--quiet", ref).decode().strip()
        found = git(root, "rev-parse", "--verify", "--quiet", f"{named}^{{commit}}").decode().strip()
    except GitRefused:
        return None
    return found if found.isalnum() else None  # not `^main`


def tree_at(root: Path, commit: str, current: SourceTree, exclude: tuple[str, ...]) -> SourceTree:
    """What git ignores is no part of a change, so this tree has it too."""
    excluded, allowance, modules = Exclusions(exclude), Allowance(Limits()), dict[str, bool]()
    listed = dict(_blobs(root, "", commit, modules))
    files, differing = {}, dict[Path, dict[str, bytes]]()
    for path, blob in listed.items():
        if path in current and _is_blob(current.read(path), blob.name):
            files[path] = current.read(path)
        elif path not in excluded and SKIPPED_FOLDERS.isdisjoint(path.split("/")[:-1]):
            differing.setdefault(blob.repository, {})[path] = blob.name

    def note_missing(path: str) -> None:
        allowance.note(f"{path} is not in this partial clone, so all of it counts as new.")

    for repository, blobs in differing.items():
        files |= read_source(repository, blobs, allowance, note_missing)
    unlisted = [path for path in current.paths if path not in listed]
    for folder in (folder for folder, is_read in modules.items() if not is_read):
        if inside := [path for path in unlisted if path.startswith(folder)]:
            allowance.note(f"The submodule {folder} lacks its earlier commit, so all of it counts as new.")
            unlisted = [path for path in unlisted if path not in inside]
    files |= {path: current.read(path) for path in _ignored(root, unlisted)}
    tree = SourceTree.from_files(files)
    tree.limits = tuple(f"Before the change: {sentence}" for sentence in allowance.sentences)
    return tree


def _blobs(root: Path, prefix: str, commit: str, modules: dict[str, bool]) -> Iterator[tuple[str, _Blob]]:
    """`modules` is told whether each submodule could be listed."""
    for mode, name, blob in entries(root / prefix, commit):
        path = prefix + name
        if mode in REGULAR_FILES and kind_of(path.rpartition("/")[2]):
            yield path, _Blob(root / prefix, blob)
        elif mode == _SUBMODULE and ".." not in path.split("/") and os.path.exists(root / path / ".git"):
            modules[f"{path}/"] = is_there = _commit(root / path, blob.decode()) is not None
            yield from _blobs(root, f"{path}/", blob.decode(), modules) if is_there else ()


def _is_blob(content: bytes, name: bytes) -> bool:
    algorithm = "sha1" if len(name) == 40 else "sha256"
    digest = hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
    return digest.hexdigest().encode() == name


def _ignored(root: Path, paths: list[str]) -> list[str]:
    """Each is put to the repository that holds it: git refuses to speak for a submodule."""
    by_repository: dict[Path, dict[bytes, str]] = {}
    for path in paths:
        above = (folder for folder in Path(path).parents if os.path.exists(root / folder / ".git"))
        for folder in (next(above, Path()), Path()):
            by_repository.setdefault(root / folder, {})[os.fsencode(Path(path).relative_to(folder))] = path
    return [one[name] for folder, one in by_repository.items() for name in _ignored_in(folder, list(one))]


def _ignored_in(repository: Path, names: list[bytes]) -> set[bytes]:
    listing = git(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    entries = set(listing.split(b"\0"))
    folders = tuple(entry.removeprefix(b"./") for entry in entries if entry.endswith(b"/"))
    return {name for name in names if name in entries or name.startswith(folders)}
