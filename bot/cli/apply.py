"""Writes fixes to a checkout: every file or none."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bot.model.diagnosis import FileChange


class ApplyError(Exception):
    """The message says why, and what state the files are in."""


def apply_changes(root: Path, changes: Sequence[FileChange]) -> None:
    """Replaces each file in one step, keeping its mode. Refuses if any differs from what was analysed."""
    if len({change.path for change in changes}) < len(changes):
        raise ApplyError("two changes name the same file. Nothing was changed.")
    staged: list[tuple[FileChange, Path, Path]] = []
    replaced: list[tuple[FileChange, Path, Path]] = []
    try:
        for change in changes:
            target = _target(root, change.path)
            staged.append((change, target, _stage(target, change.after)))
        # Checked last, to leave an editor the least time to save in between.
        for change, target, _ in staged:
            if target.read_bytes() != change.before:
                raise ApplyError(f"{change.path} has changed since it was read. Nothing was changed; run again.")
        for change, target, draft in staged:
            os.replace(draft, target)
            replaced.append((change, target, draft))
    except (OSError, KeyboardInterrupt) as error:
        stuck = [done.path for done, target, _ in replaced if not _restore(target, done.before)]
        state = f"Already patched: {', '.join(stuck)}." if stuck else "Nothing was changed."
        reason = error.strerror if isinstance(error, OSError) else "interrupted"
        raise ApplyError(f"cannot write {change.path}: {reason}. {state}") from error
    finally:
        for _, _, draft in staged:
            draft.unlink(missing_ok=True)


def _target(root: Path, path: str) -> Path:
    base = Path(os.path.realpath(root))
    target = base / path
    if Path(os.path.realpath(target)) != target or not target.is_relative_to(base):
        raise ApplyError(f"{path} is a symbolic link, or outside the repository. Nothing was changed.")
    # Replacing a file needs no permission on it, so respect a read-only one here.
    if not target.stat().st_mode & 0o222 or not os.access(target, os.W_OK):
        raise ApplyError(f"{path} is read-only. Nothing was changed.")
    return target


def _stage(target: Path, content: bytes) -> Path:
    """A file beside the target, with its owner and mode."""
    status = target.stat()
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".inplace-doctor-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(name, status.st_uid, status.st_gid)
        os.chmod(name, stat.S_IMODE(status.st_mode))
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


def _restore(target: Path, content: bytes) -> bool:
    try:
        os.replace(_stage(target, content), target)
    except OSError:
        return False
    return True
