"""Reads the JSON files beside this module, each once and only when needed."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


@cache
def load(name: str) -> dict[str, Any]:
    content: dict[str, Any] = json.loads((FOLDER / f"{name}.json").read_bytes())
    return content


def release(text: str) -> tuple[int, int]:
    """(1, 10) for "1.10" or "1.10.2+cpu"."""
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


def nearest(probed: Sequence[str], torch: tuple[int, int]) -> str:
    """A release that was not probed counts as the last probed one before it, or else as the oldest."""
    return next((version for version in reversed(probed) if release(version) <= torch), probed[0])
