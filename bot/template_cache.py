"""Keeps compiled Jinja templates between runs, since compiling costs far more than rendering."""

from __future__ import annotations

from contextlib import suppress

import jinja2

from bot import __version__


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # a full or read-only disk only makes the next run slower
            super().dump_bytecode(bucket)


def template_cache() -> jinja2.BytecodeCache | None:
    """Jinja uses a temporary folder private to the user, and compiles again when a template's text changes."""
    try:
        return _OptionalCache(pattern=f"inplace-doctor-{__version__}-%s.cache")
    except (OSError, RuntimeError):
        return None
