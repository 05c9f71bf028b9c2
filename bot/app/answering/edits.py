"""Carries a fix from the archive's bytes over to the blob's, which .gitattributes can make differ."""

from __future__ import annotations

from difflib import SequenceMatcher

from bot.model.diagnosis import FileChange


def edit_blob(change: FileChange, blob: bytes) -> bytes | None:
    """The blob with the same lines changed and its own line ends; None if it does not have those lines."""
    before, after, stored = (data.splitlines(keepends=True) for data in (change.before, change.after, blob))
    if len(before) != len(stored):
        return None
    edited: list[bytes] = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            edited += stored[start:end]
            continue
        if list(map(_unix, before[start:end])) != list(map(_unix, stored[start:end])):
            return None
        # The nearest line that has an end shows whether the export converted them.
        near = slice(max(0, min(start, len(stored) - 2)), start + 1)
        converted = any(
            old.endswith(b"\r\n") > kept.endswith(b"\r\n") for old, kept in zip(before[near], stored[near], strict=True)
        )
        edited += map(_unix, after[new_start:new_end]) if converted else after[new_start:new_end]
    return b"".join(edited)


def _unix(line: bytes) -> bytes:
    return line.replace(b"\r\n", b"\n")
