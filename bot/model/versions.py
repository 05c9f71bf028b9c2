"""Releases of torch."""

from __future__ import annotations

import re

Version = tuple[int, int]
Versions = frozenset[Version]
CURRENT_TORCH: Version = (2, 13)


def parse_version(text: str | None) -> Version | None:
    match = re.match(r"(\d{1,4})\.(\d{1,4})", text or "")
    return (int(match[1]), int(match[2])) if match else None
