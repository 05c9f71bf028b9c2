"""Reads the JSON files beside this module, each once and only when needed."""

import json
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
