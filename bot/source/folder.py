"""Lists a folder's source files without opening them."""

from __future__ import annotations

import os
from collections import deque
from operator import attrgetter

from bot.source.selection import ENVIRONMENT_MARKERS, SKIPPED_FOLDERS, Allowance, Exclusions, SourceError, kind_of


def list_folder(root: str, excluded: Exclusions, allowance: Allowance) -> tuple[list[str], dict[str, str]]:
    """The kept paths, and the reason for each place that could not be listed. Links are never followed."""
    paths: list[str] = []
    unreadable: dict[str, str] = {}
    seen = 0
    pending = deque([""])  # breadth first: code lies near the top, and data sets deep down use up the limit last
    while pending and allowance.admits_member(seen):
        prefix = pending.popleft()
        try:
            with os.scandir(os.path.join(root, prefix)) as listing:
                entries = sorted(listing, key=attrgetter("name"))
        except OSError as error:
            if not prefix:
                raise SourceError(f"Cannot read the folder {root}: {error.strerror}.") from error
            unreadable[prefix.rstrip("/")] = str(error.strerror)
            continue
        if prefix and any(entry.name in ENVIRONMENT_MARKERS for entry in entries):
            continue
        seen += len(entries)
        for entry in entries:
            path = prefix + entry.name
            try:
                if entry.is_dir(follow_symlinks=False):
                    wanted = entry.name not in SKIPPED_FOLDERS and path not in excluded
                    if wanted and allowance.admits_depth(path.count("/") + 1):
                        pending.append(path + "/")
                elif (
                    (kind := kind_of(entry.name))
                    and entry.is_file(follow_symlinks=False)
                    and path not in excluded
                    and allowance.admits_file(path, kind, entry.stat(follow_symlinks=False).st_size)
                ):
                    paths.append(path)
            except OSError as error:
                unreadable[path] = str(error.strerror)
    return paths, unreadable


def read_file(root: str, path: str) -> bytes:
    """Raises OSError, also if the file or a folder above it has become a link since it was listed."""
    location = os.path.normpath(os.path.join(root, path))
    if os.path.realpath(location) != location:
        raise OSError(None, "a symbolic link")
    with open(location, "rb") as file:
        return file.read()
