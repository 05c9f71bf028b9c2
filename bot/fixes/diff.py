"""Unified diffs that `git apply` takes, whatever the file's encoding and line ends."""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterable
from typing import Final

from bot.model.diagnosis import FileChange

_NEEDS_QUOTES: Final = re.compile(rb'[\x00-\x1f"\\\x7f]')


def _label(side: str, path: str) -> bytes:
    name = f"{side}/{path}".encode("utf-8", "surrogateescape")
    if _NEEDS_QUOTES.search(name):
        return b'"%s"' % _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name)
    return name + b"\t" if b" " in name else name


def unified_diff(changes: Iterable[FileChange]) -> str:
    """Bytes that are not UTF-8 become surrogate escapes."""
    parts: list[bytes] = []
    for change in changes:
        # Like git, and unlike `splitlines`, a binary stream ends its lines at "\n" alone.
        before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
        labels = _label("a", change.path), _label("b", change.path)
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, *labels):
            parts.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(parts).decode("utf-8", "surrogateescape")
