"""Writes settings into `.env`, readable by its owner alone, and loses nothing that was there."""

from __future__ import annotations

import io
import os
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from dotenv.parser import parse_stream


def write_env(path: Path, values: Mapping[str, str], *, unset: Collection[str] = ()) -> None:
    """Earlier values of these names stay in the file as comments."""
    path = path.resolve()  # replace a link's target, not the link
    old = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    kept = "".join(
        re.sub(r"(?m)^(?=.)", "# replaced: ", entry.original.string)
        if entry.key in values or entry.key in unset
        else entry.original.string
        for entry in parse_stream(io.StringIO(old))
    )
    if kept and not kept.endswith("\n"):
        kept += "\n"
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")  # mode 600 from the start
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(kept + "".join(f"{name}={_quoted(value)}\n" for name, value in values.items()))
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _quoted(value: str) -> str:
    # Bare where possible, because `docker run --env-file` keeps quotes as part of the value.
    if value == value.strip() and re.fullmatch(r"[\w +/=:.@\\-]+", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
